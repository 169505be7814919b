use jiff::{SignedDuration, Timestamp};
use poolproof_evidence::syntax::Digest;
use rcgen::{CustomExtension, KeyPair};
use serde_json::{Value, json};
use yasna::DERWriter;
use yasna::models::ObjectIdentifier;

use super::{Certified, put, sha384};

const VENDOR: [u8; 16] = [
    0x93, 0x9a, 0x72, 0x33, 0xf7, 0x9c, 0x4c, 0xa9, 0x94, 0x0a, 0x0d, 0xb3, 0x95, 0x7f, 0x06, 0x07,
];
const SGX_ARC: [u64; 7] = [1, 2, 840, 113_741, 1, 13, 1];
/// Every security version of the platform.
const LEVEL: u8 = 5;

/// A maker with one platform.
pub struct Intel {
    pub root: Certified,
    pub pck_ca: Certified,
    pub pck: Certified,
    pub tcb_signer: Certified,
    attestation_key: Certified,
}

/// What a quote says.
#[derive(Clone)]
pub struct TdxGuest {
    pub attributes: u64,
    /// Each with its RTMR.
    pub events: Vec<(u8, &'static str)>,
}

impl Default for TdxGuest {
    fn default() -> Self {
        Self {
            attributes: 1 << 28,
            events: vec![
                (0, "secure boot"),
                (1, "boot loader"),
                (2, "the kernel"),
                (2, "root=/dev/vda ro"),
            ],
        }
    }
}

impl TdxGuest {
    /// The CCEL, with the unused rest of its buffer.
    pub fn log(&self) -> Vec<u8> {
        let sized = |data: &[u8]| [&(data.len() as u32).to_le_bytes(), data].concat();
        let header =
            [&b"Spec ID Event03\0"[..], &[0; 8], &[1, 0, 0, 0, 0x0c, 0, 48, 0, 0]].concat();
        let mut log = [vec![1, 0, 0, 0, 3, 0, 0, 0], vec![0; 20], sized(&header)].concat();
        for (rtmr, text) in &self.events {
            log.extend([rtmr + 1, 0, 0, 0, 0x0d, 0, 0, 0, 1, 0, 0, 0, 0x0c, 0]);
            log.extend([sha384(text.as_bytes()), sized(text.as_bytes())].concat());
        }
        log.resize(65536, 0xff);
        log
    }
}

fn entry(writer: DERWriter<'_>, arcs: &[u64], value: impl FnOnce(DERWriter<'_>)) {
    writer.write_sequence(|fields| {
        fields.next().write_oid(&ObjectIdentifier::from_slice(&[&SGX_ARC, arcs].concat()));
        value(fields.next());
    });
}

impl Intel {
    pub const FMSPC: &str = "00a0b0c00000";

    pub fn generate() -> Self {
        let extension = yasna::construct_der(|writer| {
            writer.write_sequence(|entries| {
                entry(entries.next(), &[1], |value| value.write_bytes(&[9; 16]));
                entry(entries.next(), &[2], |value| {
                    value.write_sequence(|tcb| {
                        entry(tcb.next(), &[2, 17], |value| value.write_u8(LEVEL));
                        entry(tcb.next(), &[2, 18], |value| value.write_bytes(&[LEVEL; 16]));
                    });
                });
                entry(entries.next(), &[3], |value| value.write_bytes(&[0; 2]));
                entry(entries.next(), &[4], |value| {
                    value.write_bytes(&hex::decode(Self::FMSPC).unwrap())
                });
                entry(entries.next(), &[5], |value| value.write_enum(1));
            });
        });
        let new = |name, extensions, parent| {
            let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
            Certified::new(name, key, extensions, parent)
        };
        let root = new("Test SGX Root CA", None, None);
        let pck_ca = new("Test SGX PCK Platform CA", None, Some(&root));
        let pck = new(
            "Test PCK",
            Some(vec![CustomExtension::from_oid_content(&SGX_ARC, extension)]),
            Some(&pck_ca),
        );
        let tcb_signer = new("Test TCB Signing", Some(Vec::new()), Some(&root));
        let attestation_key = new("quoting enclave", None, None);
        Self { root, pck_ca, pck, tcb_signer, attestation_key }
    }

    pub fn quote(&self, guest: &TdxGuest, data: &[u8]) -> Vec<u8> {
        let (mut body, mut rtmrs) = (vec![0; 584], vec![vec![0; 48]; 4]);
        for (index, text) in &guest.events {
            let rtmr = &mut rtmrs[usize::from(*index)];
            *rtmr = sha384(&[rtmr.clone(), sha384(text.as_bytes())].concat());
        }
        for (offset, value) in [
            (0, &[LEVEL, 0, LEVEL][..]),
            (120, &guest.attributes.to_le_bytes()),
            (136, &sha384(b"firmware")),
            (328, &rtmrs.concat()),
            (520, data),
        ] {
            put(&mut body, offset, value);
        }
        let signed =
            [&[4, 0, 2, 0, 0x81, 0, 0, 0, 0, 0, 0, 0][..], &VENDOR, &[0; 20], &body].concat();

        let (key, authentication) =
            (&self.attestation_key.issuer.key().public_key_raw()[1..], [0; 32]);
        let mut enclave = vec![0; 384];
        put(&mut enclave, 256, &[2, 0, LEVEL]);
        put(&mut enclave, 320, Digest::of(&[key, &authentication].concat()).bytes());
        let sized = |data: &[u8]| [&(data.len() as u32).to_le_bytes(), data].concat();
        let chain = self.pck.pem() + &self.pck_ca.pem() + &self.root.pem();
        let certification = [
            &enclave[..],
            &self.pck.sign(&enclave),
            &[32, 0],
            &authentication,
            &[5, 0],
            &sized(chain.as_bytes()),
        ]
        .concat();
        let signature =
            [&self.attestation_key.sign(&signed), key, &[6, 0], &sized(&certification)].concat();
        [signed, sized(&signature)].concat()
    }

    /// A TCB info that gives the platform this status, and an advisory unless it is `UpToDate`.
    pub fn tcb_info(&self, start: Timestamp, evaluation: u32, status: &str) -> Vec<u8> {
        let components = |levels: [u8; 16]| levels.map(|svn| json!({ "svn": svn }));
        let advisories = Vec::from_iter((status != "UpToDate").then_some("INTEL-SA-00001"));
        let fields = json!({
            "id": "TDX", "version": 3, "fmspc": Self::FMSPC, "pceId": "0000", "tcbType": 0,
            "tdxModule": { "mrsigner": "00".repeat(48), "attributes": "00".repeat(8), "attributesMask": "FF".repeat(8) },
            "tcbLevels": [{
                "tcb": { "sgxtcbcomponents": components([LEVEL; 16]), "tdxtcbcomponents": components([0; 16]), "pcesvn": LEVEL },
                "tcbDate": "2026-01-01T00:00:00Z", "tcbStatus": status, "advisoryIDs": advisories,
            }],
        });
        self.statement("tcbInfo", fields, start, evaluation)
    }

    pub fn qe_identity(&self, start: Timestamp, evaluation: u32) -> Vec<u8> {
        let fields = json!({
            "id": "TD_QE", "version": 2, "miscselect": "00000000", "miscselectMask": "FFFFFFFF",
            "attributes": "00".repeat(16), "attributesMask": "FF".repeat(16), "mrsigner": "00".repeat(32), "isvprodid": 2,
            "tcbLevels": [{ "tcb": { "isvsvn": LEVEL }, "tcbDate": "2026-01-01T00:00:00Z", "tcbStatus": "UpToDate" }],
        });
        self.statement("enclaveIdentity", fields, start, evaluation)
    }

    /// All that a quote needs, under which the platform is up to date.
    pub fn collateral(&self, start: Timestamp) -> Vec<Vec<u8>> {
        let lists = [&self.root, &self.pck_ca].map(|issuer| issuer.crl(start, &[]));
        let statements = [self.tcb_info(start, 30, "UpToDate"), self.qe_identity(start, 30)];
        [self.tcb_signer.pem().into_bytes()].into_iter().chain(lists).chain(statements).collect()
    }

    fn statement(
        &self,
        name: &str,
        mut fields: Value,
        start: Timestamp,
        evaluation: u32,
    ) -> Vec<u8> {
        fields["issueDate"] = json!(format!("{start:.0}"));
        fields["nextUpdate"] = json!(format!("{:.0}", start + SignedDuration::from_hours(30 * 24)));
        fields["tcbEvaluationDataNumber"] = json!(evaluation);
        let signature = hex::encode(self.tcb_signer.sign(fields.to_string().as_bytes()));
        json!({ name: fields, "signature": signature }).to_string().into_bytes()
    }
}
