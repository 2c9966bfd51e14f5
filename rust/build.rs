//! Compiles heaptide's agent without its hooks, so that it counts only what `Accounting` tells it.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

const SOURCE_FOLDERS: [&str; 3] = ["agent", "api", "stack"];
const HEADER_FOLDERS: [&str; 5] = ["arch", "base", "exec", "ledger", "reader"];

fn find_sources(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() && !path.ends_with("agent/hooks") {
            find_sources(&path, files)?;
        } else if path.extension().is_some_and(|extension| extension == "c") {
            files.push(path);
        }
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let (src, include) = (Path::new("../src"), Path::new("../include"));
    let mut files = Vec::new();
    for folder in SOURCE_FOLDERS {
        find_sources(&src.join(folder), &mut files)?;
    }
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
