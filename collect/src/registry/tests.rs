//! Against a made-up registry that works as the clouds' do: it wants a token from another host, has
//! the referrers API, and redirects to its layers.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use serde_json::json;

use super::*;

const TIMEOUT: Duration = Duration::from_mins(1);
const LAYER: &str = "a signature";

/// Returns the server's address, and the head of each request that it gets.
fn serve(
    answer: impl Fn(&str) -> (u16, String, String) + Send + 'static,
) -> (String, Receiver<String>) {
    let (listener, (log, heads)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
            let (status, header, body) = answer(&head);
            log.send(head).ok();
            let length = body.len();
            write!(stream, "HTTP/1.1 {status} -\r\n{header}connection: close\r\ncontent-length: {length}\r\n\r\n{body}").ok();
        }
    });
    (address, heads)
}

/// The registry, an image in it, the other host's address, and the requests that this host gets.
fn registry() -> (Endpoint, Reference, String, Receiver<String>) {
    let (other, heads) = serve(|head| {
        let body = if head.contains("/token") { r#"{"token": "granted"}"# } else { LAYER };
        (200, String::new(), body.to_owned())
    });
    let layer = json!({ "mediaType": SIGNATURE_TYPES[2], "digest": Digest::of(LAYER.as_bytes()), "size": LAYER.len() });
    let manifest = json!({ "layers": [layer] }).to_string();
    let digest = Digest::of(manifest.as_bytes());
    let index = json!({ "manifests": [{ "digest": digest, "size": manifest.len() }] }).to_string();
    let elsewhere = other.clone();
    let (host, _) = serve(move |head| match head {
        _ if !head.contains("Bearer granted") => (
            401,
            format!(
                "www-authenticate: Bearer realm=\"http://{elsewhere}/token\",service=\"made-up\"\r\n"
            ),
            String::new(),
        ),
        _ if head.contains("/manifests/1.4 ") => {
            (200, format!("docker-content-digest: {}\r\n", Digest::of(b"image")), String::new())
        }
        _ if head.contains("/referrers/") => (200, String::new(), index.clone()),
        _ if head.contains(&format!("/manifests/{digest} ")) => {
            (200, String::new(), manifest.clone())
        }
        _ if head.contains("/blobs/") => {
            (307, format!("location: http://{elsewhere}/layer\r\n"), String::new())
        }
        _ => (404, String::new(), String::new()),
    });
    let mut credentials = Credentials::default();
    let secret = json!({ "auths": { &host: { "username": "ci", "password": "made-up" } } });
    credentials.add(secret.to_string().as_bytes()).unwrap();
    let image = Reference::parse(&format!("{host}/team/trainer:1.4")).unwrap();
    (
        Endpoint {
            host,
            other_hosts: Vec::new(),
            roots: Vec::new(),
            plain_http: true,
            credentials,
        },
        image,
        other,
        heads,
    )
}

#[test]
fn the_login_goes_to_the_token_service_and_nothing_to_the_layers_host() {
    let (mut endpoint, image, other, heads) = registry();
    endpoint.other_hosts.push(other);
    let digest = endpoint.resolve(&image, TIMEOUT).unwrap().unwrap();
    assert_eq!(digest, Digest::of(b"image"));
    let found = endpoint.signatures(&image, digest, TIMEOUT).unwrap();
    assert_eq!((found.manifests.len(), found.layers), (1, vec![LAYER.into()]));
    let (tokens, layers): (Vec<_>, Vec<_>) =
        heads.try_iter().partition(|head| head.contains("/token"));
    assert!(
        tokens[0].contains("Basic Y2k6bWFkZS11cA==") && tokens[0].contains("pull"),
        "{tokens:?}"
    );
    assert!(!layers[0].to_lowercase().contains("authorization"), "{layers:?}");
}

#[test]
fn a_host_that_the_site_does_not_list_is_not_called() {
    let (endpoint, image, other, heads) = registry();
    let error = endpoint.resolve(&image, TIMEOUT).unwrap_err().to_string();
    assert!(error.contains(&other) && error.contains("other_hosts"), "{error}");
    assert_eq!(heads.try_iter().count(), 0);
}
