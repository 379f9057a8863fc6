//! The secret that a pool's hosts share, and its file.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use gpupool_runtime::{Error, ErrorKind, Result};
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};

use crate::tls::{self, Tls};

/// The first line is this and the format's version. A certificate and its private key follow, in PEM.
const HEADING: &str = "gpupool key ";
const VERSION: &str = "1";

/// Far more than a key needs. It stops a wrong path from being read whole.
const LARGEST_FILE: u64 = 1 << 16;

/// Whoever holds it may be a worker or a client of the pool.
#[derive(Clone)]
pub struct Key {
    text: String,
    pub(crate) tls: Tls,
}

impl Key {
    /// A new key, from the system's randomness.
    pub fn generate() -> Result<Self> {
        let make = || -> Result<String, rcgen::Error> {
            let mut fields = CertificateParams::new([tls::NAME.into()])?;
            fields.distinguished_name.push(DnType::CommonName, tls::NAME);
            fields.extended_key_usages =
                vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
            let pair = KeyPair::generate()?;
            let certificate = fields.self_signed(&pair)?;
            Ok(format!("{HEADING}{VERSION}\n{}{}", certificate.pem(), pair.serialize_pem()))
        };
        make().map_err(|why| Error::new(ErrorKind::System, why).at("cannot make a key"))?.parse()
    }

    /// Where the key is unless the user says otherwise: `gpupool/key` in their config folder.
    pub fn default_path() -> Result<PathBuf> {
        let folder = gpupool_runtime::folders::config().map(|folder| folder.join("key"));
        folder.ok_or_else(|| Error::input("there is no home folder: name a key file with --key"))
    }

    /// The key in the file at `path`, which only its owner may have access to.
    pub fn read(path: &Path) -> Result<Self> {
        // Every other message quotes the path.
        if ["-----BEGIN", "PRIVATE KEY"].iter().any(|mark| path.to_string_lossy().contains(mark)) {
            return Err(Error::input(
                "a key's text was given in place of its file: give the file's path to --key, \
                 GPUPOOL_KEY or key=, or in Python its bytes",
            ));
        }
        let refuse = |why: String| Error::input(why).in_file(path);
        let file = File::open(path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => refuse(
                "there is no such key file: copy it from a worker, or make one with \
                 `gpupool keygen`, and name it with --key or GPUPOOL_KEY"
                    .into(),
            ),
            _ => Error::io(path, error),
        })?;
        let mut bytes = Vec::new();
        let read = (&file).take(LARGEST_FILE).read_to_end(&mut bytes).and_then(|_| file.metadata());
        let mode = read.map_err(|error| Error::io(path, error))?.permissions().mode() & 0o777;
        if mode & 0o077 != 0 {
            return Err(refuse(format!(
                "other users have access to this key (mode {mode:04o}): run `chmod 600` on it"
            )));
        }
        String::from_utf8_lossy(&bytes).parse().map_err(|error: Error| error.in_file(path))
    }

    /// Writes a new file of mode 0600, whole or not at all. It never replaces one.
    pub fn write(&self, path: &Path) -> Result<()> {
        let write = || {
            let path = std::path::absolute(path)?;
            let folder = path.parent().unwrap_or(&path);
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(self.text.as_bytes())?;
            draft.as_file().sync_all()?;
            draft.persist_noclobber(&path).map(drop).map_err(io::Error::from)
        };
        write().map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => {
                Error::input("it exists, and a key never overwrites a file").in_file(path)
            }
            _ => Error::io(path, error),
        })
    }

    /// The text of the key's file, which [`str::parse`] takes back. Keep it out of logs.
    pub fn reveal(&self) -> &str {
        &self.text
    }
}

impl FromStr for Key {
    type Err = Error;

    // No message here may quote the text.
    fn from_str(text: &str) -> Result<Self> {
        match text.lines().next().and_then(|line| line.strip_prefix(HEADING)).map(str::trim) {
            Some(VERSION) => {}
            Some(_) => return Err(Error::input("this key is for a later version of gpupool")),
            None => return Err(Error::input("not a gpupool key: make one with `gpupool keygen`")),
        }
        let tls =
            Tls::new(text).ok_or_else(|| Error::input("the key is damaged: copy it again"))?;
        Ok(Self { text: text.into(), tls })
    }
}

impl std::fmt::Debug for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Key(secret)")
    }
}
