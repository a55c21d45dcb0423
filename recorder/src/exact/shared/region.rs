//! Maps memory into the program, in equal parts, at addresses that nothing else wants.

use std::fs::File;
use std::io;
use std::ops::Range;

use rustix::fs::{FallocateFlags, fallocate};
use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

use super::{Injector, SharedMemory, slot};
use crate::exact::Refusal;
use crate::exact::error::Outcome;

use crate::trace::Task;

/// An area holds one cache.
pub const AREA_SIZE: u32 = 256 << 20;

/// Just below the lowest place of a position-independent program. The kernel puts nothing here,
/// and every sanitizer takes it for the program's own.
pub const RESERVED: Range<u64> = 0x5500_0000_0000..0x5540_0000_0000;
const FIRST_SLOT: u64 = 0x5520_0000_0000;

pub struct Regions {
    pub code: Region,
    pub slots: Region,
}

/// A mapping that grows in place. So the program needs a descriptor for it only at first, while it
/// has one thread.
pub struct Region {
    file: File,
    address: u64,
    part_size: u64,
    size: u64,
    /// By offset.
    free_parts: Vec<u64>,
}

impl Regions {
    /// `name` is the address of any short text in the program.
    pub fn create(injector: &mut Injector, name: u64) -> Outcome<Self> {
        let readable_and = |more: i32| (libc::PROT_READ | more) as u64;
        Ok(Self {
            code: Region::create(
                injector,
                name,
                RESERVED.start,
                AREA_SIZE.into(),
                readable_and(libc::PROT_EXEC),
            )?,
            slots: Region::create(
                injector,
                name,
                FIRST_SLOT,
                slot::SIZE,
                readable_and(libc::PROT_WRITE),
            )?,
        })
    }
}

impl Region {
    fn create(
        injector: &mut Injector,
        name: u64,
        address: u64,
        size: u64,
        protection: u64,
    ) -> Outcome<Self> {
        let descriptor = create_file(injector, name)?;
        let opened = File::options()
            .read(true)
            .write(true)
            .open(injector.task.file(&format!("fd/{descriptor}")));
        let flags = (libc::MAP_SHARED | libc::MAP_FIXED_NOREPLACE) as u64;
        let mapped = injector.call(
            libc::SYS_mmap,
            &[address, size, protection, flags, descriptor],
        )?;
        injector.call(libc::SYS_close, &[descriptor])?;
        if mapped != Some(address) {
            return Err(Refusal::NoRoom.into());
        }
        for advice in [libc::MADV_DONTFORK, libc::MADV_DONTDUMP] {
            injector.call(libc::SYS_madvise, &[address, size, advice as u64])?;
        }

        let file = opened?;
        file.set_len(size)?;
        Ok(Self {
            file,
            address,
            part_size: size,
            size,
            free_parts: vec![0],
        })
    }

    /// A part that holds only zeros.
    pub fn take(&mut self, injector: &mut Injector) -> Outcome<SharedMemory> {
        let offset = match self.free_parts.pop() {
            Some(offset) => offset,
            None => self.grow(injector)?,
        };
        Ok(SharedMemory::map(
            &self.file,
            offset,
            self.part_size,
            self.address + offset,
        )?)
    }

    /// `address` is that of a part which the program no longer uses.
    pub fn give_back(&mut self, address: u64) -> io::Result<()> {
        let offset = address - self.address;
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        fallocate(&self.file, flags, offset, self.part_size)?;
        self.free_parts.push(offset);
        Ok(())
    }

    fn grow(&mut self, injector: &mut Injector) -> Outcome<u64> {
        let old_size = self.size;
        let size = old_size + self.part_size;
        self.file.set_len(size)?;
        let grown = injector.call(libc::SYS_mremap, &[self.address, old_size, size])?;
        grown.ok_or(Refusal::NoRoom)?;
        self.size = size;
        Ok(old_size)
    }
}

/// Returns its descriptor in the program, which may have none to spare under its own limit.
fn create_file(injector: &mut Injector, name: u64) -> Outcome<u64> {
    if let Some(descriptor) = injector.call(libc::SYS_memfd_create, &[name])? {
        return Ok(descriptor);
    }
    let most = getrlimit(Resource::Nofile).maximum;
    let raised = Rlimit {
        current: most,
        maximum: most,
    };
    let own_limit = set_file_limit(injector.task, raised)?;
    let descriptor = injector.call(libc::SYS_memfd_create, &[name])?;
    set_file_limit(injector.task, own_limit)?;
    Ok(descriptor.ok_or(Refusal::NoRoom)?)
}

/// Returns the old one.
fn set_file_limit(task: Task, limit: Rlimit) -> Result<Rlimit, Refusal> {
    prlimit(task.rustix_pid(), Resource::Nofile, limit).map_err(|_| Refusal::NoRoom)
}
