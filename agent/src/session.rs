//! Enrols the node, keeps its certificate current, and fetches its configuration from the gate.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use poolproof_evidence::NodeName;
use poolproof_evidence::bounds::POLICY_FILE_BYTES;
use poolproof_evidence::envelope::{Algorithm, Chain, Envelope, SigningIdentity};
use poolproof_evidence::syntax::Problem;
use poolproof_files::{KeyPair, NewFiles};
use poolproof_protocol::{
    self, AgentConfig, AgentRequest, Client, ClientError, Enrolment, LogThrottle, Proof, TpmClaim,
};

use crate::host::Host;
use crate::probes::tpm::Tpm;
use crate::settings::{Gates, Schedule, Settings};

/// Short, since a gate that hangs delays the round.
const TIMEOUT: Duration = Duration::from_secs(5);
const CERTIFICATE: &str = "node.pem";
const IDENTITY: &str = "identity.jsonl";

/// The files of the node's key and its certificate.
#[derive(Clone)]
pub(crate) struct KeyFiles {
    key: PathBuf,
    certificate: Option<PathBuf>,
    /// False if the operator supplied them. The agent has no certificate until it has enrolled.
    are_own: bool,
}

impl KeyFiles {
    pub(crate) fn read(&self) -> Result<SigningIdentity, Problem> {
        let is_there = |path: &&Path| {
            !self.are_own || path.metadata().is_ok_and(|metadata| metadata.len() > 0)
        };
        poolproof_files::read_identity(&self.key, self.certificate.as_deref().filter(is_there))
    }
}

pub(crate) struct GateSession<'a> {
    settings: &'a Settings,
    host: &'a Host,
    state: &'a Path,
    pub(crate) signer: SigningIdentity,
    pub(crate) key_files: KeyFiles,
    /// The replica that answered last.
    preferred: usize,
    /// The gate's record of the enrolment, while some replica may lack it.
    pub(crate) identity: Option<String>,
    /// Whether the last gate that answered found the request malformed, as it does if the clocks differ.
    pub(crate) is_clock_in_doubt: bool,
    /// Set by an enrolment after a refusal, until the caller takes it.
    pub(crate) has_enrolled: bool,
    throttle: LogThrottle,
}

impl<'a> GateSession<'a> {
    pub(crate) fn new(
        settings: &'a Settings,
        host: &'a Host,
        schedule: &'a Schedule,
    ) -> Result<Self, String> {
        let state = &schedule.state;
        let key_files = match schedule.signer.clone() {
            Some((key, certificate)) => KeyFiles { key, certificate, are_own: false },
            None => {
                let key = own_key(state).map_err(|problem| problem.to_string())?;
                KeyFiles { key, certificate: Some(state.join(CERTIFICATE)), are_own: true }
            }
        };
        let signer = key_files.read().map_err(|problem| problem.to_string())?;
        let identity = std::fs::read_to_string(state.join(IDENTITY)).ok();
        Ok(Self {
            settings,
            host,
            state,
            signer,
            key_files,
            preferred: 0,
            is_clock_in_doubt: false,
            has_enrolled: false,
            throttle: LogThrottle::default(),
            identity,
        })
    }

    /// Asks each replica in turn until one answers, and enrols if that does not know the node.
    pub(crate) fn fetch_config(&mut self, gates: &Gates) -> Result<AgentConfig, String> {
        let mut faults = Vec::new();
        for (index, gate) in gates
            .replicas
            .iter()
            .enumerate()
            .cycle()
            .skip(self.preferred)
            .take(gates.replicas.len())
        {
            let ask = |session: &Self| {
                session
                    .request(None, None)
                    .map(|body| gate.post(poolproof_protocol::AGENT_CONFIG, &body, TIMEOUT))
            };
            let response: Result<AgentConfig, _> = ask(self)?;
            if !response.as_ref().is_err_and(ClientError::is_unavailable) {
                self.is_clock_in_doubt = response.as_ref().is_err_and(ClientError::is_bad_request);
            }
            let config = match response {
                Err(error) if error.is_forbidden() && self.key_files.are_own => self
                    .enrol(gate, gates, error.to_string())
                    .inspect(|()| self.has_enrolled = true)
                    .and_then(|()| ask(self)?.map_err(|error| error.to_string())),
                response => response.map_err(|error| error.to_string()),
            };
            match config {
                Ok(config) => {
                    self.preferred = index;
                    if config.must_enrol && self.key_files.are_own {
                        let result = self.enrol(gate, gates, "its Node object is new".to_owned());
                        self.has_enrolled |= result.is_ok();
                        self.throttle.report("cannot enrol again", result);
                    } else if config.lacks_tpm && self.key_files.are_own && self.settings.uses_tpm()
                    {
                        // The certificate stays valid, so a failure holds up nothing else.
                        let result = self.enrol(gate, gates, "it enrolled without one".to_owned());
                        self.throttle.report("cannot add the TPM to the node's identity", result);
                    }
                    return self.apply_config(config);
                }
                Err(why) => faults.push(why),
            }
        }
        Err(faults.join("; "))
    }

    fn apply_config(&mut self, mut config: AgentConfig) -> Result<AgentConfig, String> {
        if let Some(certificate) = config.renewal.take().filter(|_| self.key_files.are_own) {
            self.install_certificate(&certificate)?;
            tracing::info!("renewed the certificate");
        }
        if config.lacks_identity {
            self.identity = std::fs::read_to_string(self.state.join(IDENTITY)).ok();
        }
        Ok(config)
    }

    /// Enrols the node. `refusal` says why its current enrolment will not do.
    fn enrol(&mut self, gate: &Client, gates: &Gates, refusal: String) -> Result<(), String> {
        let read = |path: &PathBuf| {
            let file = poolproof_files::read_source(path, POLICY_FILE_BYTES);
            file.map(|file| file.text.trim().to_owned()).map_err(|problem| problem.to_string())
        };
        let invitation = gates.invitation.as_ref().filter(|path| path.exists());
        let proofs = invitation.map(|path| read(path).map(Proof::Token)).into_iter();
        let proofs =
            proofs.chain(gates.pod_token.iter().map(|path| read(path).map(Proof::ServiceAccount)));
        let mut outcome = Err(if self.signer.chain == Chain::default() {
            "the node is not enrolled: give it a token of `poolproof key invite` with --invitation"
                .to_owned()
        } else {
            format!("{refusal}; to enrol again, give it a new token with --invitation")
        });
        for proof in proofs {
            outcome = outcome.or_else(|_| {
                self.apply(gate, proof?).map_err(|why| format!("cannot enrol: {why}"))
            });
        }
        outcome
    }

    fn apply(&mut self, gate: &Client, proof: Proof) -> Result<(), String> {
        let tpm = self.settings.uses_tpm().then(|| Tpm::new(self.host, self.state)).transpose()?;
        let claim = tpm.as_ref().map(Tpm::claim).transpose()?;
        let ask = |claim| {
            let body = self.request(Some(proof.clone()), claim)?;
            gate.post(poolproof_protocol::ENROL, &body, TIMEOUT).map_err(|error| error.to_string())
        };
        let mut answer = ask(claim.clone())?;
        if let (Enrolment::Activate(credential), Some((tpm, claim))) = (&answer, tpm.zip(claim)) {
            let claim = TpmClaim { secret: Some(tpm.activate(credential)?), ..claim };
            answer = ask(Some(claim))?;
        }
        let Enrolment::Enrolled { certificate, identity } = answer else {
            return Err("the gate did not take the TPM's answer".to_owned());
        };
        self.write(IDENTITY, &format!("{identity}\n"))?;
        self.identity = Some(identity + "\n");
        self.install_certificate(&certificate)?;
        tracing::info!("enrolled as {} with {}", self.settings.node, gate.name());
        Ok(())
    }

    fn install_certificate(&mut self, certificate: &str) -> Result<(), String> {
        let chain = Chain::from_pem(certificate)?;
        if chain.leaf_key()? != *self.signer.key.public_key() {
            return Err("the gate's certificate is for another key".to_owned());
        }
        self.write(CERTIFICATE, certificate)?;
        self.signer.chain = chain;
        Ok(())
    }

    fn write(&self, name: &str, text: &str) -> Result<(), String> {
        poolproof_files::write_whole(&self.state.join(name), text.as_bytes())
            .map_err(|problem| problem.to_string())
    }

    /// A request in this node's name, signed by its key.
    fn request(
        &self,
        proof: Option<Proof>,
        tpm: Option<TpmClaim>,
    ) -> Result<Box<serde_json::value::RawValue>, String> {
        signed(
            &AgentRequest { proof, tpm, ..request(&self.settings.node, &self.signer) },
            &self.signer,
        )
    }
}

pub(crate) fn request(node: &NodeName, signer: &SigningIdentity) -> AgentRequest {
    let key = signer.key.public_pem();
    AgentRequest {
        node: node.clone(),
        at: Timestamp::now(),
        key,
        proof: None,
        tpm: None,
        token: None,
    }
}

pub(crate) fn signed(
    request: &AgentRequest,
    SigningIdentity { key, chain }: &SigningIdentity,
) -> Result<Box<serde_json::value::RawValue>, String> {
    let text = |error: serde_json::Error| error.to_string();
    let envelope = Envelope::sign(serde_json::to_vec(request).map_err(text)?, key, chain)?;
    envelope.to_json().and_then(serde_json::value::RawValue::from_string).map_err(text)
}

/// The path of the node's key, which is made if it is missing. A new key also discards the old
/// certificate and identity.
fn own_key(state: &Path) -> Result<PathBuf, Problem> {
    let path = state.join("node.key");
    if !path.metadata().is_ok_and(|file| file.len() > 0) {
        for name in ["node.key", "node.pub", CERTIFICATE, IDENTITY] {
            std::fs::remove_file(state.join(name)).ok();
        }
        let mut files = NewFiles::default();
        KeyPair::generate(&state.join("node"), Algorithm::Ed25519, &mut files)?;
        files.create()?;
    }
    Ok(path)
}
