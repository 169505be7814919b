//! Turns the output of the tools that operators already run into evidence.

mod gpu;
mod reader;
mod scheduler;
#[cfg(test)]
mod testing;
