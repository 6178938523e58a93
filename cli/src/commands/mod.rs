pub mod demo;
pub mod flame;
pub mod report;
pub mod run;
