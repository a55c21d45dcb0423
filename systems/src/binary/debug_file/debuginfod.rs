//! A client of debuginfod, which serves debug files by build id. It shares its cache and its
//! environment variables with elfutils' client, and so with gdb.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, thread};

use tempfile::NamedTempFile;
use ureq::tls::{RootCerts, TlsConfig};

use super::roots::CACHED_NAME;
use super::{Absence, DebugRole, MissingFile};
use crate::binary::image::Image;
use crate::core::diagnostics::lock;
use crate::core::file::{Bytes, Input};
use crate::core::limits;

/// A server is given up when it sends less than [`LEAST_PROGRESS`] bytes in this time.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const LEAST_PROGRESS: u64 = 100 << 10;
/// For this long, a file that no server had is not asked for again, nor a server that hung.
const RETRY_AFTER: Duration = Duration::from_secs(600);

/// So that a run of fifty libraries waits only once.
static HUNG_SERVERS: Mutex<Vec<(String, Instant)>> = Mutex::new(Vec::new());

/// Where the cache has the file, or would have it.
pub fn cached_path(build_id: &str) -> Option<PathBuf> {
    Some(cache_folder()?.join(build_id).join(CACHED_NAME))
}

/// Asks the servers of `DEBUGINFOD_URLS` in turn. `None` if there is none, or none has the file.
pub fn download(build_id: &str, role: DebugRole) -> Result<Option<Image>, MissingFile> {
    let servers = env::var("DEBUGINFOD_URLS").unwrap_or_default();
    // elfutils lets words such as `ima:enforcing` stand between the addresses.
    let servers: Vec<&str> = servers
        .split_whitespace()
        .filter(|word| !word.starts_with("ima:"))
        .collect();
    let cached = cached_path(build_id);
    if servers.is_empty() || cached.as_deref().is_some_and(is_recent_miss) {
        return Ok(None);
    }

    let path = cached.clone().unwrap_or_else(|| build_id.into());
    let mut failure = None;
    for server in servers {
        match ask(server, build_id, &path) {
            Ok(Some(image)) => {
                keep(cached.as_deref(), &image.bytes);
                return Ok(Some(image));
            }
            Ok(None) => {}
            Err(error) => {
                let cause = Absence::NotServed(format!("{}: {error}", without_password(server)));
                failure.get_or_insert(role.missing(Path::new(build_id), cause));
            }
        }
    }
    match failure {
        Some(failure) => Err(failure),
        None => {
            keep(cached.as_deref(), &[]);
            Ok(None)
        }
    }
}

fn cache_folder() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    if let Some(folder) = variable("DEBUGINFOD_CACHE_PATH") {
        return Some(folder.into());
    }
    let home = env::home_dir()?;
    let older = home.join(".debuginfod_client_cache");
    if older.is_dir() {
        return Some(older);
    }
    let caches = variable("XDG_CACHE_HOME").map_or(home.join(".cache"), PathBuf::from);
    Some(caches.join("debuginfod_client"))
}

/// An empty file in the cache says that no server had it then.
fn is_recent_miss(cached: &Path) -> bool {
    fs::metadata(cached).is_ok_and(|entry| {
        let age = entry.modified().ok().and_then(|time| time.elapsed().ok());
        entry.len() == 0 && age.is_some_and(|age| age < RETRY_AFTER)
    })
}

/// A cache that cannot be written only costs another download.
fn keep(cached: Option<&Path>, contents: &[u8]) {
    let write = |path: &Path| {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(contents)?;
        io::Result::Ok(file.persist(path)?)
    };
    _ = cached.map(write);
}

fn ask(server: &str, build_id: &str, path: &Path) -> io::Result<Option<Image>> {
    let Some(bytes) = fetch_while_it_moves(server, build_id)? else {
        return Ok(None);
    };
    let input = Input {
        path: path.to_owned(),
        contents: Some(bytes),
    };
    let image = Image::open_debug_part(&input).map_err(io::Error::other)?;
    if image.build_id.as_deref() != Some(build_id) {
        return Err(io::Error::other("it sent a file of another build"));
    }
    Ok(Some(image))
}

/// A large file may take any time, so the limit is on progress. A thread of its own lets that one
/// limit cover every step, from finding the host on.
fn fetch_while_it_moves(server: &str, build_id: &str) -> io::Result<Option<Bytes>> {
    let timeout = timeout();
    let too_slow = || io::Error::other(format!("it sent next to nothing in {timeout:?}"));
    let has_hung =
        |(hung, when): &(String, Instant)| hung == server && when.elapsed() < RETRY_AFTER;
    if lock(&HUNG_SERVERS).iter().any(has_hung) {
        return Err(too_slow());
    }

    let base = server.trim_end_matches('/').trim_end_matches("/buildid");
    let url = format!("{base}/buildid/{build_id}/debuginfo");
    let mut file = tempfile::tempfile()?;
    let mut written = file.try_clone()?;
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(fetch(&url, &mut written)))?;

    let mut size_before = 0;
    let is_found = loop {
        match receiver.recv_timeout(timeout) {
            Ok(outcome) => break outcome?,
            Err(RecvTimeoutError::Disconnected) => return Err(io::ErrorKind::Interrupted.into()),
            Err(RecvTimeoutError::Timeout) => {}
        }
        let size = file.stream_position()?;
        if size < size_before + LEAST_PROGRESS {
            lock(&HUNG_SERVERS).push((server.to_owned(), Instant::now()));
            return Err(too_slow());
        }
        size_before = size;
    };
    is_found.then(|| Bytes::of_private_file(&file)).transpose()
}

/// Returns whether the server has the file.
#[expect(
    deprecated,
    reason = "ring lacks post-quantum keys, but builds in a fraction of the time of aws-lc"
)]
fn fetch(url: &str, into: &mut File) -> io::Result<bool> {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
    let agent = ureq::Agent::config_builder().tls_config(tls.build());
    let response = match agent.build().new_agent().get(url).call() {
        Ok(response) => response,
        Err(ureq::Error::StatusCode(404)) => return Ok(false),
        Err(error) => return Err(error.into_io()),
    };
    let limit = number_in("DEBUGINFOD_MAXSIZE")
        .and_then(|size| u64::try_from(size).ok())
        .filter(|size| *size > 0)
        .unwrap_or(limits::DOWNLOAD_SIZE);
    let too_large = || io::Error::other(format!("the file has over {limit} bytes"));
    if response.body().content_length() > Some(limit) {
        return Err(too_large());
    }
    let mut body = response.into_body().into_reader().take(limit + 1);
    if io::copy(&mut body, into)? > limit {
        return Err(too_large());
    }
    Ok(true)
}

fn timeout() -> Duration {
    match number_in("DEBUGINFOD_TIMEOUT") {
        Some(seconds @ 1..) => Duration::from_secs(seconds.unsigned_abs()),
        Some(_) => Duration::MAX,
        None => DEFAULT_TIMEOUT,
    }
}

fn number_in(variable: &str) -> Option<i64> {
    env::var(variable).ok()?.trim().parse().ok()
}

/// A warning goes into the output folder, which people share.
fn without_password(server: &str) -> &str {
    server.rsplit_once('@').map_or(server, |(_, host)| host)
}
