//! Lets DataFusion fetch data files through the lake's own reader, which verifies their checksums.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{ParquetFileMetrics, ParquetFileReaderFactory};
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::errors::{ParquetError, Result};
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet};
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use ranlake_base::Error;
use ranlake_lake::parquet::{FileAddress, StoredFile};
use ranlake_storage::Storage;

/// Makes the readers for the files of this lake.
#[derive(Debug)]
pub struct VerifiedFiles(pub Storage);

struct VerifiedFile {
    address: FileAddress,
    opened: Option<StoredFile>,
    bytes_scanned: Count,
}

impl ParquetFileReaderFactory for VerifiedFiles {
    fn create_reader(
        &self,
        partition: usize,
        file: PartitionedFile,
        _: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> datafusion::common::Result<Box<dyn AsyncFileReader + Send>> {
        let (path, size) = (file.object_meta.location.to_string(), file.object_meta.size);
        let bytes_scanned = ParquetFileMetrics::new(partition, &path, metrics).bytes_scanned;
        let address = FileAddress { folder: self.0.clone(), path, size };
        Ok(Box::new(VerifiedFile { address, opened: None, bytes_scanned }))
    }
}

impl VerifiedFile {
    async fn open(&mut self) -> Result<&StoredFile> {
        let opened = match self.opened.take() {
            Some(opened) => opened,
            None => self.address.clone().open(64 << 10).await.map_err(external)?,
        };
        Ok(self.opened.insert(opened))
    }
}

fn external(error: Error) -> ParquetError {
    ParquetError::External(error.boxed())
}

impl AsyncFileReader for VerifiedFile {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes>> {
        self.get_byte_ranges(vec![range]).map_ok(|mut one| one.pop().unwrap_or_default()).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>>> {
        self.bytes_scanned.add(ranges.iter().map(|range| (range.end - range.start) as usize).sum());
        async move { self.open().await?.chunks(&ranges).await.map_err(external) }.boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>>> {
        self.open().map_ok(|file| file.footer.clone()).boxed()
    }
}
