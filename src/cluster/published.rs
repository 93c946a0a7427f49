//! The ConfigMap in which a running controller shows its settings, so that an audit can use them.

use super::config_maps::parse_key;
use super::{ClusterError, KubeCluster};
use crate::model::Settings;
use crate::model::settings::PUBLISHED;

const KEY: &str = "settings";

impl KubeCluster {
    pub async fn published_settings(&self) -> Result<Option<Settings>, ClusterError> {
        let map = self.config_map(PUBLISHED).await?;
        parse_key(map.as_ref(), KEY, "`masterlb run`")
    }

    /// Writes only if they differ. If somebody else comes first, the next call settles it.
    pub(super) async fn post_settings(&self, settings: &Settings) -> Result<(), ClusterError> {
        let data = [(KEY.into(), format!("{:#}", serde_json::json!(settings)))].into();
        let old = self.config_map(PUBLISHED).await?.unwrap_or_default();
        if old.data.as_ref() != Some(&data) {
            let version = old.metadata.resource_version.as_deref();
            self.put_config_map(PUBLISHED, version, data).await?;
        }
        Ok(())
    }

    pub async fn withdraw_settings(&self) -> Result<(), ClusterError> {
        if self.config_map(PUBLISHED).await?.is_some() {
            self.delete_config_map(PUBLISHED).await?;
        }
        Ok(())
    }
}
