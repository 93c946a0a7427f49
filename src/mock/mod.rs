//! A mock of Azure Resource Manager (ARM), and sample clusters to put in it.
