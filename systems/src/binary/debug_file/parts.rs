//! Finds the parts that DWARF itself refers to: split units, and dwz's supplementary file.
//!
//! Each has an id, so it is safe to look in many places.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gimli::{EndianSlice, LittleEndian, leb128};

use super::roots::{debug_roots, paths_by_build_id, under};
use super::{Absence, DebugRole, MissingFile, debuginfod};
use crate::binary::Binary;
use crate::binary::elf_tables::string_at;
use crate::binary::image::Image;
use crate::core::file::hex;

/// The `.dwp` file, which holds every split unit of a binary.
pub fn package(binary: &Binary) -> Option<Result<Image, MissingFile>> {
    let mut candidates = Vec::new();
    for image in [binary.image(), binary.debug_image()] {
        candidates.push(image.path.with_added_extension("dwp"));
        candidates.push(real_path(image).with_added_extension("dwp"));
    }
    // That of `app.debug` may be `app.dwp`.
    candidates.push(binary.debug_image().path.with_extension("dwp"));
    let name = format!("{}.dwp", binary.file_name());
    candidates.extend(debug_roots(binary.sysroot()).map(|root| root.join(&name)));
    open_each(candidates, DebugRole::Split).next()
}

/// The files that may hold a split unit, the likeliest first. The compiler wrote it as `name`, while
/// it worked in `folder`.
pub fn split_files(
    binary: &Binary,
    folder: &Path,
    name: &Path,
) -> impl Iterator<Item = Result<Image, MissingFile>> {
    let stated = folder.join(name);
    let mut candidates = vec![stated.clone(), name.to_owned()];
    candidates.extend(binary.sysroot().map(|root| under(root, &stated)));

    // A build folder may have moved as a whole, or its files may have been gathered.
    let parts: Vec<&OsStr> = stated.iter().filter(|part| *part != "/").collect();
    for image in [binary.image(), binary.debug_image()] {
        let path = real_path(image);
        let ends = (0..parts.len()).map(|start| PathBuf::from_iter(&parts[start..]));
        candidates.extend(ends.map(|end| path.with_file_name(end)));
        candidates.extend(path.ancestors().skip(2).map(|above| above.join(name)));
    }
    open_each(candidates, DebugRole::Split)
}

/// `None` if the debug information has no supplement.
pub fn supplement(binary: &Binary) -> Option<Result<Image, MissingFile>> {
    const ROLE: DebugRole = DebugRole::Supplement;

    let image = binary.debug_image();
    let (stated, id) = alternate_link(image).or_else(|| supplement_link(image))?;
    let mut candidates = vec![real_path(image).with_file_name(&stated)];
    candidates.extend(binary.sysroot().map(|root| under(root, &stated)));
    candidates.extend(paths_by_build_id(&id, binary.sysroot()));
    let name = stated.file_name().unwrap_or_default();
    candidates.push(image.path.with_file_name(name));
    candidates.push(stated.clone());
    candidates.extend(debuginfod::cached_path(&id).filter(|path| has_contents(path)));

    let mut missing = ROLE.missing(&stated, Absence::NotFound);
    for opened in open_each(candidates, ROLE) {
        match opened {
            Ok(found) if supplement_id(&found).as_ref() == Some(&id) => return Some(Ok(found)),
            Ok(other) => missing = ROLE.missing(&other.path, Absence::OfAnotherBuild),
            Err(damaged) => missing = damaged,
        }
    }
    Some(debuginfod::download(&id, ROLE).and_then(|served| served.ok_or(missing)))
}

/// GNU's section holds a path, and then a build id.
fn alternate_link(image: &Image) -> Option<(PathBuf, String)> {
    let link = image.data(image.section(".gnu_debugaltlink")?);
    let path = string_at(link, 0);
    let id = link.get(path.len() + 1..)?;
    Some((OsStr::from_bytes(path).into(), hex(id)))
}

/// DWARF 5's holds a version and a flag, a path, and a checksum after its length. The supplement has
/// the same section.
fn supplement_link(image: &Image) -> Option<(PathBuf, String)> {
    const PATH_OFFSET: usize = 3;

    let link = image.debug_section(".debug_sup").ok()?;
    let path = string_at(link.get(PATH_OFFSET..)?, 0);
    let mut rest = EndianSlice::new(link.get(PATH_OFFSET + path.len() + 1..)?, LittleEndian);
    let length = leb128::read::unsigned(&mut rest).ok()?;
    let checksum = rest.get(..usize::try_from(length).ok()?)?;
    Some((OsStr::from_bytes(path).into(), hex(checksum)))
}

fn supplement_id(image: &Image) -> Option<String> {
    let checksum = supplement_link(image).map(|(_, checksum)| checksum);
    checksum.or_else(|| image.build_id.clone())
}

fn open_each(
    candidates: Vec<PathBuf>,
    role: DebugRole,
) -> impl Iterator<Item = Result<Image, MissingFile>> {
    // Anything but a regular file could block, or never end.
    let files = candidates.into_iter().filter(|path| path.is_file());
    files.map(move |path| {
        Image::open_debug_part(&Path::new(".").join(&path).into())
            .map_err(|damage| role.missing(&path, Absence::Damaged(damage)))
    })
}

fn has_contents(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.len() > 0)
}

fn real_path(image: &Image) -> PathBuf {
    let path = &image.path;
    path.canonicalize().unwrap_or_else(|_| path.clone())
}
