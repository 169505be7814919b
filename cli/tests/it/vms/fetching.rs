//! `references fetch`, against a mock of AMD's and Intel's services on loopback.

use poolproof_testkit::fleet::{Fleet, at};
use poolproof_testkit::shell::Ran;
use poolproof_testkit::vms::{Amd, Intel, SnpGuest, TdxGuest};
use serde_json::json;

use super::rules::Vms;
use super::server::Server;
use crate::attestation::FIRST;

const TCB: &str = "/tdx/certification/v4/tcb?fmspc=00a0b0c00000&update=standard";

/// A service that has all that the makers' VMs need.
pub(super) fn vendors(amd: &Amd, intel: &Intel, start: jiff::Timestamp) -> Server {
    let server = Server::start();
    server.serve("/vcek/v1/Genoa/cert_chain", amd.ask.pem() + &amd.root.pem());
    server.serve("/vcek/v1/Genoa/crl", amd.root.crl(start, &[]));
    server.serve(
        &format!("/vcek/v1/Genoa/{}?blSPL=10&teeSPL=00&snpSPL=27&ucodeSPL=200", "07".repeat(64)),
        amd.vcek.der(),
    );
    server.serve("/root.der", intel.root.crl(start, &[]));
    for (path, header, issuer, body) in [
        (
            "/sgx/certification/v4/pckcrl?ca=platform&encoding=der",
            "SGX-PCK-CRL",
            &intel.pck_ca,
            intel.pck_ca.crl(start, &[]),
        ),
        (
            "/tdx/certification/v4/qe/identity?update=standard",
            "SGX-Enclave-Identity",
            &intel.tcb_signer,
            intel.qe_identity(start, 30),
        ),
        (TCB, "TCB-Info", &intel.tcb_signer, intel.tcb_info(start, 30, "UpToDate")),
    ] {
        let chain = (issuer.pem() + &intel.root.pem())
            .replace('\n', "%0A")
            .replace(' ', "%20")
            .replace('+', "%2B");
        server
            .stock
            .lock()
            .unwrap()
            .files
            .insert(path.to_owned(), (format!("{header}-Issuer-Chain: {chain}\r\n"), body));
    }
    server
}

/// The options that send every request of `references fetch` to the mock.
pub(super) fn mirrors(Server { url, .. }: &Server) -> String {
    format!(
        "--amd-url {url} --intel-url {url} --intel-crl-url {url}/root.der --rim-url {url} --ocsp-url {url}"
    )
}

/// Saves a site that has NVIDIA's references alone.
fn save(fleet: &Fleet, vms: &Vms) {
    fleet.shell.run("rm -r references evidence").exits(0);
    fleet.shell.write("evidence/all.jsonl", fleet.lines().join("\n"));
    let of_vms = vms.intel.collateral(at(0)).len() + 1;
    for (number, bytes) in fleet.references.iter().rev().skip(of_vms).enumerate() {
        fleet.shell.write(&format!("references/{number}"), bytes);
    }
}

/// The mock has nothing of NVIDIA's, so the command always finds some problem.
fn fetch(fleet: &Fleet, server: &Server) -> Ran {
    fleet
        .shell
        .run(&format!(
            "NO_PROXY='*' no_proxy='*' poolproof references fetch --at $AT {}",
            mirrors(server)
        ))
        .exits(1)
}

fn check(fleet: &Fleet) -> Ran {
    fleet.shell.run("poolproof check --at $AT")
}

#[test]
fn a_vcek_is_fetched_once_and_a_pack_carries_it() {
    let vms = Vms::new();
    let fleet = vms.approved(vms.snp(&SnpGuest::default())).set(
        "attestation.vm",
        FIRST,
        "/vm/certificates",
        json!([]),
    );
    save(&fleet, &vms);
    let server = vendors(&vms.amd, &vms.intel, at(-60));
    check(&fleet).exits(1).prints("there is no VCEK").prints("poolproof references fetch");
    fetch(&fleet, &server).prints("wrote 3 AMD files");
    check(&fleet).exits(0);
    fetch(&fleet, &server).prints("wrote 2 AMD files");

    server.serve("/vcek/v1/Genoa/crl", vms.amd.root.crl(at(-120), &[]));
    fetch(&fleet, &server).prints("amd/vcek-genoa.crl: it is older than the one that is stored");
    server.serve("/vcek/v1/Genoa/crl", Amd::generate().root.crl(at(0), &[]));
    fetch(&fleet, &server).prints("it is not signed under the vendor's root");
    let pack = "poolproof pack --pool serving --at $AT --key keys/operator.key --disclose-all --out pack.zip >&2; poolproof replay pack.zip";
    fleet.shell.run(pack).prints("By the pack's own settings: allow");

    server.serve("/vcek/v1/Genoa/crl", vms.amd.root.crl(at(0), &[&vms.amd.ask]));
    fetch(&fleet, &server);
    check(&fleet).exits(1).prints("is revoked");
}

#[test]
fn intels_collateral_is_never_replaced_by_a_forged_or_an_older_one() {
    let vms = Vms::new();
    let fleet = vms.approved(vms.tdx(&TdxGuest::default()));
    save(&fleet, &vms);
    let server = vendors(&vms.amd, &vms.intel, at(-60));
    check(&fleet).exits(1).prints(&format!("there is no TCB info for FMSPC {}", Intel::FMSPC));
    fetch(&fleet, &server).prints("wrote 6 Intel files");
    check(&fleet).exits(0);
    for (body, saying) in [
        (vms.intel.tcb_info(at(0), 29, "OutOfDate"), "it is older than the one that is stored"),
        (
            Intel::generate().tcb_info(at(0), 31, "OutOfDate"),
            "it is not signed under the vendor's root",
        ),
        (b"<html>Sign in</html>".to_vec(), "the answer is not collateral"),
    ] {
        server.serve(TCB, body);
        fetch(&fleet, &server).prints(saying);
        check(&fleet).exits(0);
    }
    server.serve(TCB, vms.intel.tcb_info(at(0), 31, "OutOfDate"));
    fetch(&fleet, &server);
    check(&fleet).exits(1).prints("OutOfDate");

    // Nothing is asked about a quote that no built-in root vouches for.
    fleet.shell.write("quote.bin", vms.intel.quote(&TdxGuest::default(), &[]));
    let before = server.requests();
    fleet
        .shell
        .run(&format!("poolproof references fetch quote.bin {}", mirrors(&server)))
        .exits(1)
        .prints("is not Intel's");
    assert_eq!(server.requests(), before);
}
