//! Writing small zip files whose bytes are always the same.

/// Zip settings that depend on neither the clock nor the builder's OS.
pub fn stored_member() -> zip::write::SimpleFileOptions {
    zip::write::SimpleFileOptions::default()
        .compression_method(zip::CompressionMethod::Stored)
        .last_modified_time(zip::DateTime::default())
        .system(zip::System::Unix)
}
