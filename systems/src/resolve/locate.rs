//! Finds the file behind an object that a profile names, and makes sure that it is the one that ran.

use std::path::{Path, PathBuf};

use dynoscope_schemas::{Address, AddressSpace, FileOffset, Flow, RecordKind};

use super::LEAST_FIT;
use crate::binary::{Binary, Image};
use crate::code::Code;
use crate::core::{Error, Result};
use crate::profile::model::{Object, Record};
use crate::profile::{Profile, ReadOptions};

/// perf cuts a build id to 20 bytes, and older versions pad a shorter one with zeros.
pub fn has_id(image: &Image, recorded: &str) -> bool {
    let is_build_id = image.build_id.as_deref().is_some_and(|own| {
        let is_padded = recorded
            .strip_prefix(own)
            .is_some_and(|rest| rest.bytes().all(|digit| digit == b'0'));
        is_padded || (recorded.len() == 40 && own.starts_with(recorded))
    });
    is_build_id || (recorded.len() == 32 && recorded == image.id())
}

/// Looks under the sysroot, at the recorded path, and in perf's build-id cache.
pub fn find(object: &Object, options: &ReadOptions) -> Result<Image> {
    let path = Path::new(&object.path);
    let mut candidates: Vec<PathBuf> = Vec::new();
    if let (Some(root), Some(name)) = (&options.sysroot, path.file_name()) {
        candidates.extend([
            root.join(path.strip_prefix("/").unwrap_or(path)),
            root.join(name),
        ]);
    }
    candidates.push(path.to_owned());
    let cache = std::env::var_os("PERF_BUILDID_DIR")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".debug")));
    let id = object
        .id
        .as_deref()
        .filter(|id| id.bytes().all(|digit| digit.is_ascii_hexdigit()));
    if let (Some(cache), Some((head, tail))) = (cache, id.and_then(|id| id.split_at_checked(2))) {
        candidates.push(cache.join(".build-id").join(head).join(tail).join("elf"));
    }
    let remedy = "name the binary, or the folder that holds it with --sysroot";
    let mut failure = Error::in_file(object.label(), "not found", remedy);
    for candidate in candidates
        .into_iter()
        .filter(|candidate| candidate.is_file())
    {
        match (Image::open(&candidate.clone().into()), &object.id) {
            (Ok(image), Some(id)) if !has_id(&image, id) => {
                failure = Error::in_file(
                    candidate,
                    format_args!("this is build {}, but build {id} was recorded", image.id()),
                    remedy,
                );
            }
            (Ok(image), _) => return Ok(image),
            (Err(error), _) => failure = error,
        }
    }
    Err(failure)
}

/// Without a build id, a file at the recorded path may be another build. A few hundred records tell.
pub fn require_fit(binary: &Binary, profile: &Profile, space: u32, object: &Object) -> Result<()> {
    const TRIED: usize = 300;
    let mut own: Vec<&Record> = profile
        .records
        .iter()
        .filter(|it| it.from.space == space && object.id.is_none())
        .collect();
    own.sort_unstable_by_key(|record| (record.from, record.kind));
    let fits = |record: &Record| {
        let address = match object.addresses {
            AddressSpace::FileOffset => binary
                .image()
                .link_address(FileOffset(record.from.offset))?,
            _ => Address(record.from.offset),
        };
        let code = Code::decode(binary, binary.function_at(address)?.owner);
        (code[code.index_of(address)?].flow() != Flow::Next || record.kind != RecordKind::Branch)
            .then_some(())
    };
    let tried: Vec<bool> = own
        .iter()
        .step_by(own.len() / TRIED + 1)
        .map(|record| fits(record).is_some())
        .collect();
    let share = tried.iter().filter(|fits| **fits).count() as f64 / tried.len() as f64;
    if share < LEAST_FIT {
        let cause = format!(
            "only {:.0}% of its records fit, so it is not the build that ran",
            100.0 * share
        );
        return Err(Error::in_file(
            binary.path(),
            cause,
            "put that build under --sysroot",
        ));
    }
    Ok(())
}
