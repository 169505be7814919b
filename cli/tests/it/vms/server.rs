//! A service on loopback whose answers a test can change.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

#[derive(Default)]
pub(super) struct Stock {
    /// By path and query: any headers, and the body.
    pub(super) files: BTreeMap<String, (String, Vec<u8>)>,
    /// Each request's head and body.
    pub(super) requests: Vec<String>,
}

pub(super) struct Server {
    pub(super) url: String,
    pub(super) stock: Arc<Mutex<Stock>>,
}

impl Server {
    pub(super) fn start() -> Self {
        let (listener, stock) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Stock>>::default());
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            stock: stock.clone(),
        };
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                let mut reader = BufReader::new(stream.unwrap());
                let head = Vec::from_iter(
                    reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()),
                );
                let length = head
                    .iter()
                    .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                let mut body = Vec::new();
                reader.by_ref().take(length.unwrap_or(0)).read_to_end(&mut body).unwrap();
                let request = head.join("\n") + "\n" + &String::from_utf8_lossy(&body);
                let mut stock = stock.lock().unwrap();
                stock.requests.push(request);
                let found = stock.files.get(head[0].split(' ').nth(1).unwrap()).cloned();
                let (status, (headers, body)) =
                    found.map_or((404, Default::default()), |file| (200, file));
                let head = format!(
                    "HTTP/1.1 {status} -\r\n{headers}connection: close\r\ncontent-length: {}\r\n\r\n",
                    body.len()
                );
                reader.into_inner().write_all(&[head.into_bytes(), body].concat()).unwrap();
            }
        });
        server
    }

    pub(super) fn serve(&self, path: &str, body: impl Into<Vec<u8>>) {
        self.stock.lock().unwrap().files.entry(path.to_owned()).or_default().1 = body.into();
    }

    pub(super) fn requests(&self) -> String {
        self.stock.lock().unwrap().requests.join("\n")
    }
}
