pub mod demo;
pub mod explain;
pub mod flame;
pub mod report;
pub mod run;
