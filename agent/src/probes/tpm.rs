//! The TPM, through the host's tpm2-tools.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};

use poolproof_collect::Input;
use poolproof_evidence::hardware::Nonce;
use poolproof_evidence::{Blob, Body, TpmAttestation};
use poolproof_protocol::TpmClaim;

use crate::host::Host;
use crate::observation::Round;

/// Where the attestation key stays over reboots. Handles from 0x81010000 on are for endorsement keys.
const HANDLE: &str = "0x81008f0f";

pub(crate) const IMA_LOG: &str = "/sys/kernel/security/ima/binary_runtime_measurements";

/// One of the TCG's templates for an endorsement key.
struct Template {
    /// As `tpm2_createek` names it.
    algorithm: &'static str,
    /// Where the maker leaves its certificate.
    certificate_index: &'static str,
    /// The options for an attestation key that such a TPM can make.
    attestation_key: &'static str,
    /// Whether its use needs a policy session. The newer templates take the empty password.
    needs_policy: bool,
}

const TEMPLATES: [Template; 3] = [
    Template {
        algorithm: "rsa",
        certificate_index: "0x01c00002",
        attestation_key: "-G rsa -s rsassa",
        needs_policy: true,
    },
    Template {
        algorithm: "ecc",
        certificate_index: "0x01c0000a",
        attestation_key: "-G ecc -s ecdsa",
        needs_policy: true,
    },
    Template {
        algorithm: "ecc384",
        certificate_index: "0x01c00016",
        attestation_key: "-G ecc -s ecdsa",
        needs_policy: false,
    },
];

pub(crate) struct Tpm<'a> {
    host: &'a Host,
    /// For the tools' files.
    folder: PathBuf,
    /// That folder's path, as the host's tools see it.
    within: String,
    /// Of the endorsement key of the last claim.
    needs_policy: Cell<bool>,
}

impl<'a> Tpm<'a> {
    pub(crate) fn new(host: &'a Host, state: &Path) -> Result<Self, String> {
        let folder = state.join("tpm");
        fs::create_dir_all(&folder).map_err(|error| format!("{}: {error}", folder.display()))?;
        let within = host
            .to_host_relative(&folder)
            .ok_or("the TPM's tools need --state to lie under --root")?;
        Ok(Self {
            host,
            folder,
            within: within.display().to_string(),
            needs_policy: Cell::new(true),
        })
    }

    /// Runs a tool. `@` in its arguments stands for the folder.
    fn run(&self, command: &str) -> Result<Vec<u8>, String> {
        // Without a resource manager, nothing else frees the few slots for keys.
        self.host.run(&["tpm2_flushcontext", "-t"])?;
        let words: Vec<_> =
            command.split(' ').map(|word| word.replace('@', &self.within)).collect();
        Ok(self.host.run(&Vec::from_iter(words.iter().map(String::as_str)))?)
    }

    fn file(&self, name: &str) -> Result<Vec<u8>, String> {
        fs::read(self.folder.join(name)).map_err(|error| format!("the TPM's {name}: {error}"))
    }

    /// Makes the key unless the TPM has it.
    fn attestation_key(&self) -> Result<Vec<u8>, String> {
        let read = format!("tpm2_readpublic -c {HANDLE} -o @/ak.pub");
        if self.run(&read).is_err() {
            let (template, _) = self.make_endorsement_key()?;
            self.run(&format!(
                "tpm2_createak -C @/ek.ctx -c @/ak.ctx -g sha256 {}",
                template.attestation_key
            ))?;
            self.run(&format!("tpm2_evictcontrol -c @/ak.ctx {HANDLE}"))?;
            self.run(&read)?;
        }
        self.file("ak.pub")
    }

    /// Makes the first key that has a certificate, or else the first that the TPM can make.
    fn make_endorsement_key(&self) -> Result<(&'static Template, Option<Blob>), String> {
        let certified = TEMPLATES.iter().filter_map(|template| {
            Some((
                template,
                Some(Blob(self.run(&format!("tpm2_nvread {}", template.certificate_index)).ok()?)),
            ))
        });
        let mut outcome = Err(String::new());
        for (template, certificate) in
            certified.chain(TEMPLATES.iter().map(|template| (template, None)))
        {
            let made = self
                .run(&format!("tpm2_createek -G {} -c @/ek.ctx -u @/ek.pub", template.algorithm));
            outcome = made.map(|_| (template, certificate));
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    pub(crate) fn claim(&self) -> Result<TpmClaim, String> {
        let attestation_key = Blob(self.attestation_key()?);
        let (template, certificate) = self.make_endorsement_key()?;
        self.needs_policy.set(template.needs_policy);
        Ok(TpmClaim {
            attestation_key,
            endorsement_key: Blob(self.file("ek.pub")?),
            certificate,
            secret: None,
        })
    }

    /// Opens the gate's credential for the last claim.
    pub(crate) fn activate(&self, credential: &Blob) -> Result<Blob, String> {
        fs::write(self.folder.join("credential"), &credential.0)
            .map_err(|error| error.to_string())?;
        let activate =
            format!("tpm2_activatecredential -c {HANDLE} -C @/ek.ctx -i @/credential -o @/secret");
        if !self.needs_policy.get() {
            return self.run(&activate).and_then(|_| self.file("secret")).map(Blob);
        }
        self.run("tpm2_startauthsession --policy-session -S @/session")?;
        let opened = self
            .run("tpm2_policysecret -S @/session -c e")
            .and_then(|_| self.run(&format!("{activate} -P session:@/session")));
        self.run("tpm2_flushcontext @/session").ok();
        opened.and_then(|_| self.file("secret")).map(Blob)
    }

    fn quote(&self, nonce: Nonce, with_ima: bool) -> Result<Vec<Input>, String> {
        self.attestation_key()?;
        // Boot loaders measure the kernel's command line and the initrd into 8, 9 and 12. The
        // baseline chooses which of these must match.
        let pcrs = if with_ima { "0,2,4,7,8,9,10,12" } else { "0,2,4,7,8,9,12" };
        let mut files = self.quote_with(HANDLE, pcrs, &nonce.to_string())?;
        // Read the IMA log after the quote: it may have more entries than were quoted, but never
        // fewer.
        if with_ima {
            files.push(Input { name: "ima.log".to_owned(), bytes: self.host.read(IMA_LOG)? });
        }
        Ok(files)
    }

    /// The files of a quote by the key at `handle`. The nonce is in hex.
    pub(super) fn quote_with(
        &self,
        handle: &str,
        pcrs: &str,
        nonce: &str,
    ) -> Result<Vec<Input>, String> {
        self.run(&format!("tpm2_readpublic -c {handle} -o @/quote.pub"))?;
        self.run(&format!("tpm2_quote -c {handle} -l sha256:{pcrs} -q {nonce} -m @/quote.msg -s @/quote.sig -o @/quote.pcrs"))?;
        let names = ["quote.pub", "quote.msg", "quote.sig", "quote.pcrs"];
        names
            .into_iter()
            .map(|name| Ok(Input { name: name.to_owned(), bytes: self.file(name)? }))
            .collect()
    }
}

pub(crate) fn attest(host: &Host, state: &Path, round: &mut Round, nonce: Nonce, with_ima: bool) {
    let files = Tpm::new(host, state).and_then(|tpm| tpm.quote(nonce, with_ima));
    round.read(&[TpmAttestation::KIND], "tpm", files);
}
