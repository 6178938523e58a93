pub mod demo;
pub mod explain;
pub mod flame;
pub mod listen;
mod recorded;
pub mod report;
pub mod run;
