//! The default project. Its configure script starts many short processes, as autoconf's do, and
//! its make is mostly the compiler's own work.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::agent::process;
use crate::error::{Error, Result};

pub const MOST_UNITS: u32 = 8;
const FUNCTIONS: u32 = 12;
const ROUNDS: u32 = 50;

const PROBED_HEADERS: [&str; 10] = [
    "stdint.h",
    "stdlib.h",
    "string.h",
    "unistd.h",
    "fcntl.h",
    "signal.h",
    "sys/stat.h",
    "sys/mman.h",
    "sys/wait.h",
    "windows.h",
];
const PROBED_FUNCTIONS: [&str; 7] = [
    "fork",
    "mmap",
    "poll",
    "getcwd",
    "strdup",
    "nanosleep",
    "kqueue",
];

/// The program that the configure script will call.
pub fn compiler() -> String {
    let chosen = std::env::var("CC").unwrap_or_default();
    chosen.split_whitespace().next().unwrap_or("cc").to_owned()
}

/// With so many C files beside `main.c`, and a share of the probes to match.
#[derive(Clone, Copy)]
pub struct Project(pub u32);

impl Project {
    /// One build, on a CPU of today.
    pub fn seconds(self) -> f64 {
        0.2 + 0.16 * f64::from(self.0)
    }

    pub fn write(self, folder: &Path) -> io::Result<()> {
        let configure = folder.join("configure");
        let share = |all: &[&str]| {
            let count = (all.len() as u32 * self.0).div_ceil(MOST_UNITS);
            all[..count as usize].join(" ")
        };
        let script = (include_str!("configure.sh").replace("@HEADERS@", &share(&PROBED_HEADERS)))
            .replace("@FUNCTIONS@", &share(&PROBED_FUNCTIONS));
        fs::write(&configure, script)?;
        fs::set_permissions(configure, Permissions::from_mode(0o755))?;
        let objects: String = (0..self.0).map(|unit| format!(" unit{unit}.o")).collect();
        let rules = format!(
            "CC = @CC@\nCFLAGS = -O2\nOBJECTS = main.o{objects}\n\n\
             program: $(OBJECTS)\n\t$(CC) -o $@ $(OBJECTS)\n"
        );
        fs::write(folder.join("Makefile.in"), rules)?;
        for unit in 0..self.0 {
            fs::write(folder.join(format!("unit{unit}.c")), unit_source(unit))?;
        }
        fs::write(folder.join("main.c"), main_source(self.0))
    }

    pub fn verify(self, folder: &Path) -> Result<()> {
        let printed = process::run(&mut process::command(folder.join("program")), None)?;
        if printed.trim() == answer(self.0).to_string() {
            return Ok(());
        }
        Err(Error::failed(format!(
            "the program that was built printed `{}`, not {}",
            printed.trim(),
            answer(self.0)
        )))
    }
}

const HEADERS: &str = "#include \"config.h\"\n#include <stdint.h>\n#include <stdio.h>\n\
                       #include <stdlib.h>\n#include <string.h>\n\n";

fn constants(unit: u32, function: u32) -> (u32, u32) {
    let number = unit * FUNCTIONS + function;
    (number.wrapping_mul(2_654_435_761) | 1, 3 + number % 13)
}

fn unit_source(unit: u32) -> String {
    let function = |function| {
        let (times, shift) = constants(unit, function);
        format!(
            "uint32_t mix{unit}_{function}(uint32_t x) {{
    uint32_t seen[8] = {{0}};
    int i;
    for (i = 0; i < {ROUNDS}; i++) {{
        switch (x % 3) {{
        case 0: x = x * {times}u + 1; break;
        case 1: x ^= x >> {shift}; break;
        default: x += seen[x % 8] + i;
        }}
        seen[i % 8] = x;
    }}
    return x;
}}\n\n"
        )
    };
    let functions: String = (0..FUNCTIONS).map(function).collect();
    let calls: String = (0..FUNCTIONS)
        .map(|function| format!("    x = mix{unit}_{function}(x);\n"))
        .collect();
    format!("{HEADERS}{functions}uint32_t unit{unit}(uint32_t x) {{\n{calls}    return x;\n}}\n")
}

fn main_source(units: u32) -> String {
    let each = |line: fn(u32) -> String| (0..units).map(line).collect::<String>();
    format!(
        "{HEADERS}{}\nint main(void) {{\n    uint32_t x = 1;\n{}    \
         printf(\"%lu\\n\", (unsigned long)x);\n    return 0;\n}}\n",
        each(|unit| format!("uint32_t unit{unit}(uint32_t);\n")),
        each(|unit| format!("    x = unit{unit}(x);\n")),
    )
}

/// What the program prints, if all of it was compiled.
fn answer(units: u32) -> u32 {
    let functions =
        (0..units).flat_map(|unit| (0..FUNCTIONS).map(move |number| constants(unit, number)));
    functions.fold(1, |mut x: u32, (times, shift)| {
        let mut seen = [0; 8];
        for round in 0..ROUNDS {
            x = match x % 3 {
                0 => x.wrapping_mul(times).wrapping_add(1),
                1 => x ^ x >> shift,
                _ => x.wrapping_add(seen[x as usize % 8]).wrapping_add(round),
            };
            seen[round as usize % 8] = x;
        }
        x
    })
}
