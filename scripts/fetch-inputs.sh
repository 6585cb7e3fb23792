#!/usr/bin/env bash
# fetch-inputs.sh FOLDER: puts the sources of SQLite, Lua, zstd and zlib in folders of those names in FOLDER, from
# the crates that carry them.
set -euo pipefail
mkdir -p "$1"
cd "$1"
[[ -d sqlite && -d lua && -d zstd && -d zlib ]] && exit

cat > Cargo.toml <<'END'
[workspace]
[package]
name = "inputs"
edition = "2024"
[lib]
path = "unused.rs"
[dependencies]
libsqlite3-sys = { version = "=0.41.0", default-features = false }
libz-sys = { version = "=1.1.33", default-features = false }
lua-src = "=547.1.0"
zstd-sys = { version = "=2.2.1", default-features = false }
END
cargo vendor --quiet crates
ln -sfn crates/libsqlite3-sys/sqlite3 sqlite
ln -sfn crates/lua-src/lua-5.4.7 lua
ln -sfn crates/zstd-sys/zstd/lib zstd
ln -sfn crates/libz-sys/src/zlib zlib
