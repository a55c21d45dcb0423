//! A read, write or copy that would have gone on to its end, had the thread not been stopped.

use std::collections::VecDeque;
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use libc::user_regs_struct;

use crate::trace::Task;

/// That of `/dev/zero` and `/dev/urandom`.
const MEMORY_DEVICES: u32 = 1;
/// The kernel's own errors for a call that is to start again.
const RESTARTS: std::ops::RangeInclusive<i64> = -516..=-512;
/// The kernel moves no more in one call.
const MOST_BYTES: u64 = 0x7fff_f000;
/// These copy from one descriptor to another, and move its position on by themselves.
const COPIES: [i64; 3] = [
    libc::SYS_sendfile,
    libc::SYS_copy_file_range,
    libc::SYS_splice,
];

pub struct Transfer {
    /// The call that moves one piece.
    number: i64,
    /// The flags of a socket call.
    flags: u64,
    /// What is left, as addresses and lengths.
    pieces: VecDeque<(u64, u64)>,
    pub done: u64,
}

impl Transfer {
    pub fn cut_short(task: Task, registers: &user_regs_struct) -> Option<Self> {
        const VECTOR_IN_MESSAGE: u64 = 16;
        const CONTROL_IN_MESSAGE: u64 = 32;

        let result = registers.rax as i64;
        if result <= 0 {
            return None;
        }
        let piece = |address, length: u64| VecDeque::from([(address, length.min(MOST_BYTES))]);
        let whole = piece(registers.rsi, registers.rdx);
        let vector = || read_pairs(task, registers.rsi, registers.rdx);
        let in_message = |offset| Some(read_pairs(task, registers.rsi + offset, 1)?[0]);
        let message = || {
            let (vector, count) = in_message(VECTOR_IN_MESSAGE)?;
            read_pairs(task, vector, count)
        };
        let (number, flags, pieces) = match registers.orig_rax as i64 {
            libc::SYS_read | libc::SYS_pread64 => (libc::SYS_read, 0, whole),
            libc::SYS_readv | libc::SYS_preadv => (libc::SYS_read, 0, vector()?),
            libc::SYS_write => (libc::SYS_write, 0, whole),
            libc::SYS_writev => (libc::SYS_write, 0, vector()?),
            number @ (libc::SYS_sendto | libc::SYS_recvfrom) => (number, registers.r10, whole),
            libc::SYS_sendmsg => (libc::SYS_sendto, registers.rdx, message()?),
            // The rest would come without its control data, such as descriptors.
            libc::SYS_recvmsg if in_message(CONTROL_IN_MESSAGE)?.0 == 0 => {
                (libc::SYS_recvfrom, registers.rdx, message()?)
            }
            libc::SYS_getrandom => (libc::SYS_getrandom, 0, piece(registers.rdi, registers.rsi)),
            libc::SYS_sendfile => (libc::SYS_sendfile, 0, piece(0, registers.r10)),
            number if COPIES.contains(&number) => (number, 0, piece(0, registers.r8)),
            _ => return None,
        };

        let mut transfer = Self {
            number,
            flags,
            pieces,
            done: 0,
        };
        let is_cut = transfer.add_result(result) && transfer.would_go_on(task, registers)?;
        is_cut.then_some(transfer)
    }

    /// Returns whether there is more to do.
    pub fn add_result(&mut self, result: i64) -> bool {
        if result <= 0 {
            return RESTARTS.contains(&result) || result == -i64::from(libc::EINTR);
        }
        let mut moved = result as u64;
        self.done += moved;
        while let Some((address, length)) = self.pieces.pop_front() {
            if moved < length {
                self.pieces.push_front((address + moved, length - moved));
                return true;
            }
            moved -= length;
        }
        false
    }

    /// Sets up the call for the next piece.
    pub fn prepare(&self, registers: &mut user_regs_struct) {
        let (address, length) = self.pieces[0];
        registers.rax = self.number as u64;
        match self.number {
            libc::SYS_getrandom => (registers.rdi, registers.rsi) = (address, length),
            libc::SYS_sendfile => registers.r10 = length,
            libc::SYS_copy_file_range => registers.r8 = length,
            libc::SYS_splice => {
                registers.r8 = length;
                // Once it has moved something, it waits for no more to come down the pipe.
                registers.r9 |= u64::from(libc::SPLICE_F_NONBLOCK);
            }
            libc::SYS_sendto | libc::SYS_recvfrom => {
                (registers.rsi, registers.rdx) = (address, length);
                (registers.r10, registers.r8, registers.r9) = (self.flags, 0, 0);
            }
            _ => (registers.rsi, registers.rdx) = (address, length),
        }
    }

    /// Other transfers return short by themselves, or are not cut by a stop.
    fn would_go_on(&self, task: Task, registers: &user_regs_struct) -> Option<bool> {
        if self.number == libc::SYS_getrandom {
            return Some(true);
        }
        let has_flag = |flag: i32| self.flags & flag as u64 != 0;
        let is_receiving = self.number == libc::SYS_recvfrom;
        if has_flag(libc::MSG_DONTWAIT | libc::MSG_PEEK)
            || (is_receiving && !has_flag(libc::MSG_WAITALL))
        {
            return Some(false);
        }

        let descriptor = match self.number {
            libc::SYS_copy_file_range | libc::SYS_splice => registers.rdx as u32,
            _ => registers.rdi as u32,
        };
        let path = task.file(&format!("fd/{descriptor}"));
        let file = path.metadata().ok()?;
        let kind = file.file_type();
        if self.number == libc::SYS_read {
            return Some(kind.is_char_device() && libc::major(file.rdev()) == MEMORY_DEVICES);
        }
        if is_receiving {
            let mut protocol = [0; 32];
            rustix::fs::getxattr(&path, "system.sockprotoname", &mut protocol).ok()?;
            if !protocol.starts_with(b"TCP") && !protocol.starts_with(b"UNIX-STREAM") {
                return Some(false);
            }
        }

        let details = fs::read_to_string(task.file(&format!("fdinfo/{descriptor}"))).ok()?;
        let flags = details
            .lines()
            .find_map(|line| line.strip_prefix("flags:"))?;
        let blocks = i32::from_str_radix(flags.trim(), 8).ok()? & libc::O_NONBLOCK == 0;
        if COPIES.contains(&self.number) {
            // A copy into a pipe ends when the pipe is full.
            return Some(kind.is_file() || (blocks && !kind.is_fifo()));
        }
        Some(blocks && (kind.is_fifo() || kind.is_socket() || kind.is_char_device()))
    }
}

/// The call has succeeded, so the kernel has checked `count`.
fn read_pairs(task: Task, address: u64, count: u64) -> Option<VecDeque<(u64, u64)>> {
    let mut bytes = vec![0; 16 * count.min(libc::UIO_MAXIOV as u64) as usize];
    if task.read_memory(address, &mut bytes) < bytes.len() {
        return None;
    }
    let pairs = bytes.as_chunks().0.chunks(2);
    let pair = |words: &[[u8; 8]]| (u64::from_ne_bytes(words[0]), u64::from_ne_bytes(words[1]));
    Some(pairs.map(pair).collect())
}
