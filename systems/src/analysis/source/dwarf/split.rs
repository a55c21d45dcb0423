//! The entries that `-gsplit-dwarf` leaves out of a binary. They are in a `.dwo` file for each unit,
//! or together in a `.dwp` package.

use std::ffi::OsStr;
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gimli::{Dwarf, DwarfPackage, UnitRef, UnitType};

use super::declaration::Entries;
use super::sections::{Reader, Sections};
use super::units::Units;
use crate::binary::debug_file::{self, Absence, DebugRole, MissingFile};
use crate::binary::{Binary, Image};

pub struct SplitUnits<'p> {
    binary: &'p Binary,
    /// With its path. `None` if there is no such file.
    package: Option<Result<(DwarfPackage<Reader<'p>>, &'p Path), MissingFile>>,
}

/// Opens the binary's package, if it has one, for as long as `work` takes.
pub fn with_split_units<T>(binary: &Binary, work: impl FnOnce(&SplitUnits) -> T) -> T {
    let package = match debug_file::package(binary) {
        Some(Ok(image)) => match Sections::load_package(&image) {
            Ok(sections) => {
                let package = sections
                    .package()
                    .map_err(|error| damaged(&image.path, error));
                let package = Some(package.map(|package| (package, image.path.as_path())));
                return work(&SplitUnits { binary, package });
            }
            Err(error) => Some(Err(damaged(&image.path, error))),
        },
        Some(Err(missing)) => Some(Err(missing)),
        None => None,
    };
    work(&SplitUnits { binary, package })
}

impl SplitUnits<'_> {
    /// Calls `read` on the split unit of a skeleton, in the first file that has it whole.
    pub fn read<T>(
        &self,
        skeleton: UnitRef<Reader>,
        read: impl Fn(Entries) -> gimli::Result<T>,
    ) -> Result<T, MissingFile> {
        let mut first_failure = None;
        match self.read_in_package(skeleton, &read) {
            Some(Ok(result)) => return Ok(result),
            Some(Err(missing)) => first_failure = Some(missing),
            None => {}
        }

        let name = skeleton.dwo_name().ok().flatten();
        let name = path_of(name.and_then(|name| skeleton.attr_string(name).ok()));
        let folder = path_of(skeleton.comp_dir);
        for image in debug_file::split_files(self.binary, folder, name) {
            match image.and_then(|image| read_in_file(&image, skeleton, &read)) {
                Ok(result) => return Ok(result),
                Err(missing) => _ = first_failure.get_or_insert(missing),
            }
        }
        Err(first_failure
            .unwrap_or_else(|| DebugRole::Split.missing(&folder.join(name), Absence::NotFound)))
    }

    fn read_in_package<T>(
        &self,
        skeleton: UnitRef<Reader>,
        read: impl Fn(Entries) -> gimli::Result<T>,
    ) -> Option<Result<T, MissingFile>> {
        let (package, path) = match self.package.as_ref()? {
            Ok(package) => package,
            Err(missing) => return Some(Err(missing.clone())),
        };
        let skeleton = UnitRef::new(skeleton.dwarf, skeleton.unit);
        Some(match package.find_cu(skeleton.dwo_id?, skeleton.dwarf) {
            Ok(Some(dwarf)) => read_in(dwarf, path, skeleton, read),
            Ok(None) if package.cu_index.unit_count() == 0 => Err(damaged(
                path,
                "it holds no units, as when GNU dwp is given DWARF 5; llvm-dwp can pack that",
            )),
            Ok(None) => Err(DebugRole::Split.missing(path, Absence::OfAnotherBuild)),
            Err(error) => Err(damaged(path, error)),
        })
    }
}

fn read_in_file<T>(
    image: &Image,
    skeleton: UnitRef<Reader>,
    read: impl Fn(Entries) -> gimli::Result<T>,
) -> Result<T, MissingFile> {
    let sections = Sections::load_split(image).map_err(|error| damaged(&image.path, error))?;
    // A `UnitRef` cannot shorten its lifetime to that of the sections, though its parts can.
    let skeleton = UnitRef::new(skeleton.dwarf, skeleton.unit);
    let mut dwarf = sections.dwarf();
    dwarf.make_dwo(skeleton.dwarf);
    read_in(dwarf, &image.path, skeleton, read)
}

fn read_in<'a, T>(
    dwarf: Dwarf<Reader<'a>>,
    path: &Path,
    skeleton: UnitRef<Reader<'a>>,
    read: impl Fn(Entries) -> gimli::Result<T>,
) -> Result<T, MissingFile> {
    let units = Units::new(dwarf, None);
    for (index, header) in units.headers.iter().enumerate() {
        if matches!(header.type_(), UnitType::SplitType { .. }) {
            continue;
        }
        let mut unit = units.parse(index).map_err(|error| damaged(path, error))?;
        if unit.dwo_id == skeleton.dwo_id {
            unit.copy_relocated_attributes(&skeleton);
            let entries = Entries {
                with_lines: skeleton,
                ..Entries::new(&units, &unit)
            };
            return read(entries).map_err(|error| damaged(path, error));
        }
    }
    Err(match units.damage {
        Some(error) => damaged(path, error),
        None => DebugRole::Split.missing(path, Absence::OfAnotherBuild),
    })
}

fn damaged(path: &Path, damage: impl Display) -> MissingFile {
    DebugRole::Split.missing(path, Absence::Damaged(damage.to_string()))
}

fn path_of(text: Option<Reader<'_>>) -> &Path {
    Path::new(OsStr::from_bytes(text.map_or(&[], |text| text.slice())))
}
