//! Tells code that a program copied out of its file from code that it generated.
//!
//! Some programs move their code to anonymous memory, to get huge pages. The copy then lies over or
//! beside the rest of its file, and should translate as the file does. But perf records no
//! unmapping, so generated code can seem to lie there too, once a library has been unloaded.

use super::{Backing, Mapping, ProcessMaps};

const HUGE_PAGE_SIZE: u64 = 2 << 20;

/// How many of a process's latest file mappings are tried as the original of anonymous code.
const MOST_ORIGINALS_TRIED: usize = 4096;

impl ProcessMaps {
    /// Checks the mappings that a process has made since this was last called.
    pub fn attribute_copied_code(&mut self, pid: u32) {
        for start in self.starts_by_pid.get(&pid).into_iter().flatten().rev() {
            let lifetime = &mut self.lifetimes[start.lifetime];
            let first = std::mem::replace(&mut lifetime.checked, lifetime.mappings.len());
            if first > 0 && first == lifetime.checked {
                break;
            }
            let files = &lifetime.code_files;
            // A process maps its program first, unless it has that from its parent.
            let program = files.first().filter(|_| lifetime.inherited.is_none());
            let latest = &files[files.len().saturating_sub(MOST_ORIGINALS_TRIED)..];

            for mapping in &mut lifetime.mappings[first..] {
                if mapping.is_code
                    && mapping.backing == Backing::Memory
                    && let Some(original) = find_original(mapping, latest, program)
                {
                    mapping.space = original.space;
                    mapping.shift = original.shift;
                }
            }
        }
    }
}

fn find_original<'a>(
    copy: &Mapping,
    files: &'a [Mapping],
    program: Option<&Mapping>,
) -> Option<&'a Mapping> {
    let is_in_huge_pages =
        copy.start.is_multiple_of(HUGE_PAGE_SIZE) && copy.end.is_multiple_of(HUGE_PAGE_SIZE);

    files
        .iter()
        .rev()
        .filter(|file| touches(file, copy))
        .find(|file| {
            // The program itself is never unloaded.
            let is_program = program.is_some_and(|program| program.space == file.space);
            is_program || is_in_huge_pages || fills_hole(copy, file, files)
        })
}

fn touches(file: &Mapping, copy: &Mapping) -> bool {
    let is_mapped_over = file.time <= copy.time && file.start <= copy.start && copy.end <= file.end;
    // The copy can be the file's earlier bytes only if the file has that many before this mapping.
    let file_offset = file.start.wrapping_add(file.shift);
    let comes_before = copy.end == file.start && file_offset >= copy.end - copy.start;
    is_mapped_over || comes_before || copy.start == file.end
}

/// Whether the file goes on after the copy just as it would have without it.
fn fills_hole(copy: &Mapping, before: &Mapping, files: &[Mapping]) -> bool {
    let continues = |after: &Mapping| {
        after.start == copy.end && after.space == before.space && after.shift == before.shift
    };
    before.end == copy.start && files.iter().any(continues)
}
