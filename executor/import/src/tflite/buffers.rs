//! Where constants' bytes are: in the flatbuffer, after it, or in files beside it.

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::{item, slots};
use crate::external::ExternalFiles;
use crate::flatbuffer::{Flatbuffer, Table};
use crate::{Error, Result};

pub struct Buffers<'a> {
    flatbuffer: &'a Flatbuffer,
    inside: Vec<Table<'a>>,
    /// By their ids.
    outside: FxHashMap<u32, Table<'a>>,
    file_names: Vec<String>,
}

impl<'a> Buffers<'a> {
    pub fn new(flatbuffer: &'a Flatbuffer, root: Table<'a>) -> Result<Buffers<'a>> {
        let outside = root.tables(slots::model::EXTERNAL_BUFFERS)?.into_iter();
        let outside =
            outside.map(|table| Ok((table.scalar(slots::external_buffer::ID, 0)?, table)));
        let files = root.tables(slots::model::EXTERNAL_FILES)?.into_iter();
        let names = files.map(|file| file.string(slots::external_file::NAME));
        Ok(Buffers {
            flatbuffer,
            inside: root.tables(slots::model::BUFFERS)?,
            outside: outside.collect::<Result<_>>()?,
            file_names: names.collect::<Result<_>>()?,
        })
    }

    /// Buffer 0 is that of tensors without data.
    pub fn get(&self, index: u32) -> Result<Bytes> {
        if index == 0 {
            return Ok(Bytes::new());
        }
        let buffer = *item(&self.inside, index, "buffer")?;
        self.payload(buffer, [slots::buffer::DATA, slots::buffer::OFFSET, slots::buffer::SIZE])
    }

    pub fn custom_options(&self, operator: Table) -> Result<Bytes> {
        use slots::operator::{CUSTOM_OPTIONS, LARGE_OPTIONS_OFFSET, LARGE_OPTIONS_SIZE};
        self.payload(operator, [CUSTOM_OPTIONS, LARGE_OPTIONS_OFFSET, LARGE_OPTIONS_SIZE])
    }

    /// A model past 2 GiB has its data after the tables.
    fn payload(&self, table: Table, [data, offset, size]: [usize; 3]) -> Result<Bytes> {
        match table.scalar(offset, 0u64)? {
            0 | 1 => table.bytes(data),
            offset => self.flatbuffer.range(offset as usize, table.scalar(size, 0u64)? as usize),
        }
    }

    /// Empty if the tensor has no data, or its file is missing.
    pub fn of_tensor(&self, tensor: Table, files: &mut ExternalFiles) -> Result<Bytes> {
        let id = tensor.scalar(slots::tensor::EXTERNAL_BUFFER, 0u32)?;
        if id == 0 {
            return self.get(tensor.scalar(slots::tensor::BUFFER, 0)?);
        }
        let missing = || Error::invalid(format!("there is no external buffer {id}"));
        let buffer = self.outside.get(&id).ok_or_else(missing)?;
        let file = buffer.scalar(slots::external_buffer::FILE, 0u32)?;
        let offset = buffer.scalar(slots::external_buffer::OFFSET, 0u64)?;
        let length = buffer.scalar(slots::external_buffer::LENGTH, 0u64)?;
        let name = item(&self.file_names, file, "external file")?;
        Ok(files.range(name, offset as usize, length as usize)?.unwrap_or_default())
    }
}
