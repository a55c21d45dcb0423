//! Tells by a library function's name what kind of work it does.

use super::words::plain_name;

bitflags::bitflags! {
    /// What the library functions between an own line and some cost are for.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
    pub struct Activities: u16 {
        const ALLOCATING = 1;
        const FREEING = 1 << 1;
        /// Bytes are copied, for whatever purpose.
        const COPYING = 1 << 2;
        /// A container makes room for more.
        const GROWING = 1 << 3;
        /// An object is duplicated.
        const CLONING = 1 << 4;
        /// The elements of an array move up or down.
        const SHIFTING = 1 << 5;
        /// A system call on a file or a socket.
        const INPUT_OUTPUT = 1 << 6;
        const FLUSHING = 1 << 7;
        const THROWING = 1 << 8;
        /// One character goes to or from a stream.
        const BY_CHARACTER = 1 << 9;
    }
}

impl Activities {
    /// Whatever these functions call is a part of their own work.
    pub const LEAVES: Self = Self::ALLOCATING.union(Self::FREEING).union(Self::THROWING);
}

/// By the name of a function of C, without what the C library puts before it.
const C_FUNCTIONS: [(Activities, &str); 8] = [
    (
        Activities::BY_CHARACTER,
        "fgetc getc IO_getc getchar fputc putc IO_putc putchar",
    ),
    (
        Activities::ALLOCATING,
        "malloc calloc aligned_alloc posix_memalign memalign rust_alloc rust_alloc_zeroed rdl_alloc \
         mi_malloc mi_malloc_aligned rjem_malloc tc_malloc runtime.mallocgc runtime.newobject",
    ),
    (
        Activities::FREEING,
        "free cfree rust_dealloc rdl_dealloc mi_free rjem_sdallocx tc_free",
    ),
    (
        Activities::GROWING,
        "realloc reallocarray rust_realloc rdl_realloc mi_realloc rjem_realloc runtime.growslice",
    ),
    (Activities::CLONING, "strdup strndup"),
    (
        Activities::INPUT_OUTPUT,
        "read write pread pwrite pread64 pwrite64 readv writev send sendto sendmsg recv recvfrom \
         recvmsg read_nocancel write_nocancel syscall.read syscall.write",
    ),
    (Activities::FLUSHING, "fflush IO_fflush fflush_unlocked"),
    (
        Activities::THROWING,
        "cxa_throw cxa_rethrow rust_panic runtime.gopanic",
    ),
];

/// By a text that a function's scope has, and its own name. Any of the texts will do.
const METHODS: [(Activities, &str, &str); 8] = [
    (
        Activities::GROWING,
        "std::",
        "_M_realloc_insert _M_realloc_append _M_mutate _M_rehash _M_rehash_aux __grow_by \
         __grow_by_and_replace __push_back_slow_path __emplace_back_slow_path",
    ),
    (
        Activities::GROWING,
        "raw_vec hashbrown",
        "grow_one grow_amortized do_reserve_and_handle reserve_rehash",
    ),
    (
        Activities::CLONING,
        "alloc:: hashbrown",
        "clone to_vec to_owned",
    ),
    (Activities::CLONING, "vector basic_string", "operator="),
    (
        Activities::SHIFTING,
        "::vector ::Vec",
        "erase _M_erase insert _M_insert_aux _M_insert_rval remove",
    ),
    (
        Activities::SHIFTING,
        "basic_string ::String",
        "erase _M_erase remove",
    ),
    (Activities::FLUSHING, "std::", "endl flush"),
    (
        Activities::THROWING,
        "std::panic",
        "resume_unwind rust_panic_with_hook panic_with_hook",
    ),
];

pub fn of_function(demangled: &str) -> Activities {
    if !may_be_known(demangled) {
        return Activities::empty();
    }
    let name = plain_name(demangled);
    if name.starts_with("operator new") {
        return Activities::ALLOCATING;
    }
    if name.starts_with("operator delete") {
        return Activities::FREEING;
    }
    match name.rsplit_once("::") {
        None => of_c_function(&name),
        Some(("__rustc", function)) => of_c_function(function),
        Some((scope, _)) if is_copy_constructor(demangled, &name, scope) => Activities::CLONING,
        Some((scope, method)) => {
            let fits = |(_, scopes, methods): &&(_, &str, &str)| {
                has_word(methods, method)
                    && scopes
                        .split(' ')
                        .any(|text| name[..scope.len() + 2].contains(text))
            };
            METHODS
                .iter()
                .filter(fits)
                .map(|(activity, ..)| *activity)
                .collect()
        }
    }
}

/// Most names of a large library fail here, which costs far less than taking them apart.
fn may_be_known(demangled: &str) -> bool {
    let start = demangled.split(['<', '(']).next().unwrap_or_default();
    let is_standard = ["std::", "alloc::", "hashbrown::", "__rustc::"]
        .iter()
        .any(|scope| start.contains(scope));
    is_standard || !start.contains("::") || demangled.ends_with(" const&)")
}

fn of_c_function(name: &str) -> Activities {
    let name = name
        .trim_start_matches("__GI_")
        .trim_start_matches("__libc_");
    let name = name.trim_start_matches('_');
    // The C library has one of these for each kind of CPU.
    let copies = ["memcpy", "memmove", "mempcpy", "runtime.memmove"];
    if copies.iter().any(|start| name.starts_with(start)) {
        return Activities::COPYING;
    }
    let fitting = C_FUNCTIONS
        .iter()
        .filter(|(_, names)| has_word(names, name));
    fitting.map(|(activity, _)| *activity).collect()
}

/// `X::X(X const&)`, where `name` is `X::X` and `class` is `X`.
fn is_copy_constructor(demangled: &str, name: &str, class: &str) -> bool {
    let is_constructor = class.rsplit("::").next() == name.rsplit("::").next();
    let parameter = demangled
        .strip_suffix(" const&)")
        .and_then(|rest| rest.rsplit_once('('));
    is_constructor && parameter.is_some_and(|(_, parameter)| plain_name(parameter) == class)
}

fn has_word(words: &str, wanted: &str) -> bool {
    words.split(' ').any(|word| word == wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_tells_the_work() {
        for (name, expected) in [
            ("__GI___libc_malloc", Activities::ALLOCATING),
            (
                "operator delete(void*, unsigned long)@PLT",
                Activities::FREEING,
            ),
            ("__memmove_avx_unaligned_erms", Activities::COPYING),
            ("alloc::raw_vec::RawVec<T,A>::grow_one", Activities::GROWING),
            (
                "std::vector<long>::vector(std::vector<long> const&)",
                Activities::CLONING,
            ),
            (
                "std::vector<long>::vector(unsigned long, long const&)",
                Activities::empty(),
            ),
            ("std::istream::read(char*, long)", Activities::empty()),
            ("std::map<int, int>::erase(int const&)", Activities::empty()),
            ("std::ostream::flush()", Activities::FLUSHING),
            ("freeaddrinfo", Activities::empty()),
        ] {
            assert_eq!(of_function(name), expected, "{name}");
        }
    }
}
