-- Checkpoints, segments, audit summaries and configurations. Each is compressed already.
CREATE TABLE poolproof_objects (name text COLLATE "C" PRIMARY KEY, bytes bytea NOT NULL);
ALTER TABLE poolproof_objects ALTER bytes SET STORAGE EXTERNAL;

-- Checkpoints replace it.
DROP TABLE poolproof_summary;
