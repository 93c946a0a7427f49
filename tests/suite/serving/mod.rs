//! What a Service's author can ask for, on each layout that masterlb supports.

mod layouts;
