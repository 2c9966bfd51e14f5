//! Compiles heaptide's agent without its hooks, so that it counts only what `Accounting` tells it.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

const SOURCE_FOLDERS: [&str; 4] = ["agent", "agent/time", "api", "stack"];
const HEADER_FOLDERS: [&str; 5] = ["arch", "base", "exec", "ledger", "reader"];

fn is_needed(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.ends_with(".c") && !name.starts_with("hooks_")
}

fn main() -> io::Result<()> {
    let (src, include) = (Path::new("../src"), Path::new("../include"));
    let mut files = Vec::<PathBuf>::new();
    for folder in SOURCE_FOLDERS {
        for entry in fs::read_dir(src.join(folder))? {
            files.push(entry?.path());
        }
    }
    files.retain(|file| is_needed(file));
    files.sort();

    println!("cargo::rerun-if-changed={}", include.display());
    for folder in SOURCE_FOLDERS.iter().chain(&HEADER_FOLDERS) {
        println!("cargo::rerun-if-changed={}", src.join(folder).display());
    }

    let version = format!("\"{}\"", env::var("CARGO_PKG_VERSION").map_err(io::Error::other)?);
    cc::Build::new()
        .files(files)
        .includes([src, include])
        .std("gnu11")
        .define("HT_VERSION", version.as_str())
        .define("HT_WITHOUT_HOOKS", None)
        .define("_GNU_SOURCE", None)
        .define("HEAPTIDE_API", "")
        .flag("-fvisibility=hidden")
        .flag("-fno-strict-aliasing")
        // Every allocation runs this code, in a debug build too.
        .opt_level(2)
        .warnings(false)
        .compile("heaptide_static");
    Ok(())
}
