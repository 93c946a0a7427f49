//! Reads `azure.json` and knows the Azure clouds.
