//! A running `agent web`, and plain requests to it.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use super::{Host, Process};

pub struct Site {
    pub process: Process,
    pub link: String,
    pub address: String,
    pub token: String,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Site {
    pub fn start(host: &Host, arguments: &[&str]) -> Self {
        let mut process = Process::start(&mut host.command(&[&["web", "--listen", "127.0.0.1:0"], arguments].concat()));
        let link = process.expect("?token=");
        let (address, token) = link.split_once("://").unwrap().1.split_once("/?token=").unwrap();
        Self { process, address: address.to_owned(), token: token.to_owned(), link }
    }

    /// `line` is such as `GET /`, and `headers` end in line breaks.
    pub fn send(&self, line: &str, headers: &str) -> Answer {
        let host = if headers.contains("Host:") { String::new() } else { format!("Host: {}\r\n", self.address) };
        let (mut socket, mut reply) = (TcpStream::connect(&self.address).unwrap(), Vec::new());
        socket.write_all(format!("{line} HTTP/1.1\r\n{host}{headers}Connection: close\r\n\r\n").as_bytes()).unwrap();
        let _reset_after_a_refusal = socket.read_to_end(&mut reply);
        let reply = String::from_utf8(reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        Answer { status: head[9..12].parse().unwrap(), head: head.to_owned(), body: body.to_owned() }
    }

    /// As an open page asks.
    pub fn update(&self, path: &str) -> Answer {
        self.send(
            &format!("GET {path}"),
            &format!("Authorization: Bearer {}\r\nCache-Control: max-age=1\r\n", self.token),
        )
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send(&format!("GET {path}"), &format!("Authorization: Bearer {}\r\n", self.token))
    }
}
