pub mod check;
pub mod demo;
pub mod diff;
pub mod explain;
pub mod flame;
pub mod listen;
mod recorded;
pub mod report;
pub mod run;
