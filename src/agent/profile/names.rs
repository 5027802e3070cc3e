//! Names that mean the same on both sides, whichever compiler and kernel made them.

use std::path::Path;

/// Longer ones are C++ templates that nobody reads to the end.
const LONGEST: usize = 200;

/// Kernel code that was made at run time.
pub const GENERATED: &str = "[generated code]";

/// What compilers add to a copy or a piece of a function.
const COPIES: [&str; 8] = [
    "isra",
    "constprop",
    "cold",
    "part",
    "llvm",
    "lto_priv",
    "localalias",
    "__uniq",
];

/// The kernel's own names of system calls, where users know others.
const CALL_NAMES: [(&str, &str); 6] = [
    ("newstat", "stat"),
    ("newlstat", "lstat"),
    ("newfstat", "fstat"),
    ("newuname", "uname"),
    ("sendfile64", "sendfile"),
    ("umount", "umount2"),
];

pub fn function(symbol: &str) -> String {
    let symbol = symbol.split(" [clone ").next().unwrap_or(symbol);
    let mut symbol = symbol.split('@').next().unwrap_or(symbol);
    // From the end, since Go's names have dots of their own.
    while let Some((rest, last)) = symbol.rsplit_once('.') {
        let is_numbered = !last.is_empty() && last.bytes().all(|byte| byte.is_ascii_digit());
        symbol = match rest.rsplit_once('.') {
            Some((name, copy)) if is_numbered && COPIES.contains(&copy) => name,
            _ if last == "cold" || last == "localalias" => rest,
            _ => break,
        };
    }
    // The padding before a kernel function.
    let symbol = symbol.strip_prefix("__pfx_").unwrap_or(symbol);
    symbol.chars().take(LONGEST).collect()
}

/// For code that has no symbol: its file, without folders or a library's version.
pub fn file(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.trim_end_matches(" (deleted)").trim_matches(['[', ']']);
    match name.split_once(".so.") {
        _ if path.starts_with("//anon") || name.starts_with("anon:") => "generated code".to_owned(),
        Some((library, _)) => format!("{library}.so"),
        None => name.to_owned(),
    }
}

/// The system call that this kernel function serves.
pub fn call_of(function: &str) -> Option<&str> {
    let (prefix, call) = function.strip_prefix("__")?.split_once("_sys_")?;
    let usual = CALL_NAMES.iter().find(|(own, _)| *own == call);
    (["x64", "ia32", "arm64", "s390x", "riscv", "do", "se"].contains(&prefix))
        .then_some(usual.map_or(call, |(_, usual)| usual))
}

pub fn call(number: u64) -> String {
    let known = syscalls::Sysno::new(number as usize);
    known.map_or_else(
        || format!("syscall {}", number as i64),
        |call| call.name().to_owned(),
    )
}

/// Where a timer that came due during a system call's entry fires. Which one depends on the kernel.
pub fn ends_entry(function: &str) -> bool {
    let starts = [
        "do_syscall_64",
        "syscall_enter_from_user_mode",
        "entry_SYSCALL_64",
        "el0_svc",
    ];
    starts.iter().any(|start| function.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_of_a_function_are_that_function() {
        for (symbol, name) in [
            ("finish_task_switch.isra.0", "finish_task_switch"),
            ("lookup.constprop.0.isra.12.cold", "lookup"),
            ("vfs_read.part.0", "vfs_read"),
            ("scan.cold.3", "scan"),
            ("copy.llvm.1234567890", "copy"),
            ("__pfx_vfs_read", "vfs_read"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("Tree::add(int) [clone .cold]", "Tree::add(int)"),
            ("main.part", "main.part"),
            ("main.run.func1.2", "main.run.func1.2"),
        ] {
            assert_eq!(function(symbol), name);
        }
    }

    #[test]
    fn files_lose_their_folders_and_versions() {
        let paths = [
            "/home/ann/app (deleted)",
            "/lib/libz.so.1.2.13",
            "[vdso]",
            "//anon",
        ];
        let names = paths.map(|path| file(Path::new(path)));
        assert_eq!(names, ["app", "libz.so", "vdso", "generated code"]);
    }

    #[test]
    fn counted_and_sampled_calls_have_one_name() {
        assert_eq!(
            call(libc::SYS_fstat as u64),
            call_of("__x64_sys_newfstat").unwrap()
        );
        assert_eq!(
            call(libc::SYS_getppid as u64),
            call_of("__do_sys_getppid").unwrap()
        );
        assert_eq!(call_of("__proc_sys_read"), None);
        assert_eq!(call(u64::MAX), "syscall -1");
    }
}
