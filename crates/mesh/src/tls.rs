//! Mutual TLS in which both sides present one certificate, and trust no other.

use std::io;
use std::sync::Arc;

use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, ConnectionCommon, RootCertStore, ServerConfig, version::TLS13};
use tokio::io::{AsyncRead, BufReader, Join};
use tokio::net::{TcpStream, tcp::OwnedWriteHalf};
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

/// The name in every certificate. The key says who belongs to a pool, so addresses may change.
pub const NAME: &str = "gpupool";

/// Left alone, rustls makes a system call for every record of 16 KiB, or more often.
const READ_BYTES: usize = 128 << 10;
const WRITE_BYTES: usize = 512 << 10;

type Socket = Join<Box<dyn AsyncRead + Send + Unpin>, OwnedWriteHalf>;

#[derive(Clone)]
pub struct Tls {
    connector: TlsConnector,
    acceptor: TlsAcceptor,
}

impl Tls {
    /// Both ends' settings, if `pem` holds a certificate and its private key.
    pub fn new(pem: &str) -> Option<Self> {
        let certificate = CertificateDer::from_pem_slice(pem.as_bytes()).ok()?;
        let secret = PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()?;
        let mut roots = RootCertStore::empty();
        roots.add(certificate.clone()).ok()?;
        let roots = Arc::new(roots);
        // The quickest cipher wherever the CPU has AES instructions.
        let cipher_suites = vec![ring::cipher_suite::TLS13_AES_128_GCM_SHA256];
        // Deprecated for lacking post-quantum key exchange. The provider that has it is a large C build.
        #[allow(deprecated)]
        let provider = Arc::new(CryptoProvider { cipher_suites, ..ring::default_provider() });

        let mut client = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])
            .ok()?
            .with_root_certificates(roots.clone())
            .with_client_auth_cert(vec![certificate.clone()], secret.clone_key())
            .ok()?;
        client.alpn_protocols = vec![b"h2".into()];

        let clients = WebPkiClientVerifier::builder_with_provider(roots, provider.clone());
        let mut server = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])
            .ok()?
            .with_client_cert_verifier(clients.build().ok()?)
            .with_single_cert(vec![certificate], secret)
            .ok()?;
        server.alpn_protocols = client.alpn_protocols.clone();
        // With no resumption, every connection proves that it has the key.
        server.send_tls13_tickets = 0;
        Some(Self { connector: Arc::new(client).into(), acceptor: Arc::new(server).into() })
    }

    pub async fn connect(&self, socket: TcpStream) -> io::Result<client::TlsStream<Socket>> {
        let name = NAME.try_into().expect("it is a valid name");
        let mut stream = self.connector.connect(name, bare(socket)?).await.map_err(explain)?;
        let (socket, state) = stream.get_mut();
        add_buffers(socket, state);
        Ok(stream)
    }

    pub async fn accept(&self, socket: TcpStream) -> io::Result<server::TlsStream<Socket>> {
        let mut stream = self.acceptor.accept(bare(socket)?).await?;
        let (socket, state) = stream.get_mut();
        add_buffers(socket, state);
        Ok(stream)
    }
}

fn bare(socket: TcpStream) -> io::Result<Socket> {
    socket.set_nodelay(true)?;
    let (reader, writer) = socket.into_split();
    Ok(tokio::io::join(Box::new(reader), writer))
}

/// Only a peer that has shown the key is worth this memory.
fn add_buffers<Side>(socket: &mut Socket, state: &mut ConnectionCommon<Side>) {
    let reader = std::mem::replace(socket.reader_mut(), Box::new(tokio::io::empty()));
    *socket.reader_mut() = Box::new(BufReader::with_capacity(READ_BYTES, reader));
    state.set_buffer_limit(Some(WRITE_BYTES));
}

/// Says what a failed handshake means to a client's user.
fn explain(error: io::Error) -> io::Error {
    io::Error::other(match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(_)) => {
            "it has another key: every host needs a copy of the same key file".into()
        }
        _ => format!("it does not answer as a gpupool worker does ({error})"),
    })
}
