CREATE TABLE poolproof_schema (version integer PRIMARY KEY);

CREATE TABLE poolproof_log (length bigint NOT NULL);
INSERT INTO poolproof_log VALUES (0);

CREATE TABLE poolproof_evidence (
    position bigint PRIMARY KEY,
    received_at timestamptz NOT NULL,
    writer bigint NOT NULL,
    envelope bytea NOT NULL
);
-- Base64 gains little from compression, and trying costs more than the write.
ALTER TABLE poolproof_evidence ALTER envelope SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160);

-- It only spares reading, and may be emptied at any time.
CREATE TABLE poolproof_summary (id boolean PRIMARY KEY DEFAULT true CHECK (id), summary bytea NOT NULL);
