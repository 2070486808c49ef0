pub mod inspect;
pub mod keys;
pub mod release;
mod summary;
