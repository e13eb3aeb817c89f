//! Sends, receives and probes messages between two ranks.

use std::ffi::c_int;

use super::buffers::{Buffer, BufferArgs};
use super::communicators::Comm;
use super::error::{MpiResult, require};
use super::library::{
    ANY_SOURCE, ANY_TAG, Library, NewRequestFn, PROC_NULL, SendFn, Status, out_int,
};
use super::memory::BufferPtr;
use super::rank::RankState;
use super::requests::{Request, RequestKind};

/// The extra size of the buffer for buffered sends. It is more than a library needs to align the
/// buffer and to begin its list of messages.
const ATTACHED_SPARE_BYTES: i32 = 1024;

/// The buffer for buffered sends.
///
/// The library keeps pointers in this buffer, so it gets a substitute that the guest cannot reach.
pub struct AttachedBuffer {
    guest_address: i32,
    guest_size: i32,
    /// Held only to keep the memory that the library uses allocated.
    _substitute: Vec<u8>,
}

impl RankState {
    /// Fails unless a message can have this tag.
    pub fn check_tag(&self, tag: i32) -> MpiResult {
        require!(
            (0..=self.tag_max).contains(&tag),
            Tag,
            "the tag {tag} is not from 0 to {}",
            self.tag_max
        );
        Ok(())
    }

    fn check_destination(&self, comm: &Comm, dest: i32, tag: i32) -> MpiResult {
        if dest != PROC_NULL {
            comm.check_rank(dest)?;
        }
        self.check_tag(tag)
    }

    /// Works like [`Self::check_destination`], but also allows the wildcards.
    fn check_source(&self, comm: &Comm, source: i32, tag: i32) -> MpiResult {
        let source = if source == ANY_SOURCE {
            PROC_NULL
        } else {
            source
        };
        let tag = if tag == ANY_TAG { 0 } else { tag };
        self.check_destination(comm, source, tag)
    }

    /// Checks the buffer of a message to or from `peer`.
    ///
    /// For `MPI_PROC_NULL` the buffer counts as empty, since at the edge of a grid programs name a
    /// row that does not exist. A negative count is still refused.
    fn message_buffer(&self, mut args: BufferArgs, peer: i32) -> MpiResult<Buffer> {
        if peer == PROC_NULL {
            args.count = args.count.min(0);
        }
        self.buffer(args)
    }

    /// Implements the blocking sends. `select` chooses the library's function.
    pub fn send(&mut self, select: fn(&Library) -> SendFn, arguments: [i32; 6]) -> MpiResult {
        let [buf, count, datatype, dest, tag, comm] = arguments;
        let comm = self.select_comm(comm)?;
        self.check_destination(&comm, dest, tag)?;
        let data = self.message_buffer(BufferArgs::new(buf, count, datatype), dest)?;

        let send = select(self.library);
        send(data.ptr, data.count, data.datatype, dest, tag, comm.raw).check()
    }

    /// Implements `MPI_Recv`.
    pub fn recv(&mut self, arguments: [i32; 7]) -> MpiResult {
        let [buf, count, datatype, source, tag, comm, status_ptr] = arguments;
        let comm = self.select_comm(comm)?;
        let status_out = self.status_output(status_ptr, 1)?;
        self.check_source(&comm, source, tag)?;
        let data = self.message_buffer(BufferArgs::new(buf, count, datatype), source)?;

        let mut status = Status::default();
        let code = (self.library.Recv)(
            data.ptr,
            data.count,
            data.datatype,
            source,
            tag,
            comm.raw,
            &mut status,
        );
        status_out.write(status);
        code.check()
    }

    /// Implements the non-blocking and the persistent sends and receives. `select` chooses the
    /// library's function.
    pub fn new_request(
        &mut self,
        select: fn(&Library) -> NewRequestFn,
        kind: RequestKind,
        arguments: [i32; 7],
    ) -> MpiResult {
        let [buf, count, datatype, peer, tag, comm, request_ptr] = arguments;
        let comm = self.select_comm(comm)?;
        let request_out = self.memory.int(request_ptr)?;
        if kind.is_receive() {
            self.check_source(&comm, peer, tag)?;
        } else {
            self.check_destination(&comm, peer, tag)?;
        }
        let data = self.message_buffer(BufferArgs::new(buf, count, datatype), peer)?;
        self.requests.table.check_capacity()?;

        let create = select(self.library);
        let raw = out_int(|new| {
            create(
                data.ptr,
                data.count,
                data.datatype,
                peer,
                tag,
                comm.raw,
                new,
            )
        })?;
        let request = Request::new(raw, kind, comm.error_target);
        request_out.write(self.requests.table.add(request));
        Ok(())
    }

    /// Implements `MPI_Sendrecv`.
    pub fn sendrecv(&mut self, arguments: [i32; 12]) -> MpiResult {
        let [
            send_buf,
            send_count,
            send_type,
            dest,
            send_tag,
            recv_buf,
            recv_count,
            recv_type,
            source,
            recv_tag,
            comm,
            status_ptr,
        ] = arguments;
        let comm = self.select_comm(comm)?;
        let status_out = self.status_output(status_ptr, 1)?;
        self.check_destination(&comm, dest, send_tag)?;
        self.check_source(&comm, source, recv_tag)?;
        let send = self.message_buffer(BufferArgs::new(send_buf, send_count, send_type), dest)?;
        let recv = self.message_buffer(BufferArgs::new(recv_buf, recv_count, recv_type), source)?;

        let mut status = Status::default();
        let code = (self.library.Sendrecv)(
            send.ptr,
            send.count,
            send.datatype,
            dest,
            send_tag,
            recv.ptr,
            recv.count,
            recv.datatype,
            source,
            recv_tag,
            comm.raw,
            &mut status,
        );
        status_out.write(status);
        code.check()
    }

    /// Implements `MPI_Sendrecv_replace`.
    pub fn sendrecv_replace(&mut self, arguments: [i32; 9]) -> MpiResult {
        let [
            buf,
            count,
            datatype,
            dest,
            send_tag,
            source,
            recv_tag,
            comm,
            status_ptr,
        ] = arguments;
        let comm = self.select_comm(comm)?;
        let status_out = self.status_output(status_ptr, 1)?;
        self.check_destination(&comm, dest, send_tag)?;
        self.check_source(&comm, source, recv_tag)?;
        let data = self.buffer(BufferArgs::new(buf, count, datatype))?;

        let mut status = Status::default();
        let code = (self.library.Sendrecv_replace)(
            data.ptr,
            data.count,
            data.datatype,
            dest,
            send_tag,
            source,
            recv_tag,
            comm.raw,
            &mut status,
        );
        status_out.write(status);
        code.check()
    }

    /// Implements `MPI_Probe`.
    pub fn probe(&mut self, [source, tag, comm, status_ptr]: [i32; 4]) -> MpiResult {
        let comm = self.select_comm(comm)?;
        let status_out = self.status_output(status_ptr, 1)?;
        self.check_source(&comm, source, tag)?;

        let mut status = Status::default();
        (self.library.Probe)(source, tag, comm.raw, &mut status).check()?;
        status_out.write(status);
        Ok(())
    }

    /// Implements `MPI_Iprobe`.
    pub fn iprobe(&mut self, [source, tag, comm, flag_ptr, status_ptr]: [i32; 5]) -> MpiResult {
        let comm = self.select_comm(comm)?;
        let status_out = self.status_output(status_ptr, 1)?;
        self.check_source(&comm, source, tag)?;

        let mut status = Status::default();
        let flag = out_int(|flag| (self.library.Iprobe)(source, tag, comm.raw, flag, &mut status))?;
        if flag != 0 {
            status_out.write(status);
        }
        self.memory.write_int(flag_ptr, flag)
    }

    /// Implements `MPI_Buffer_attach`.
    pub fn buffer_attach(&mut self, [buf, size]: [i32; 2]) -> MpiResult {
        self.memory.check_bytes(buf, size)?;
        require!(
            self.attached_buffer.is_none(),
            Buffer,
            "a buffer is already attached"
        );

        let mut substitute = vec![0; size.saturating_add(ATTACHED_SPARE_BYTES) as usize];
        let ptr = BufferPtr::of_host(&mut substitute);
        (self.library.Buffer_attach)(ptr, substitute.len() as c_int).check()?;
        self.attached_buffer = Some(AttachedBuffer {
            guest_address: buf,
            guest_size: size,
            _substitute: substitute,
        });
        Ok(())
    }

    /// Implements `MPI_Buffer_detach`.
    pub fn buffer_detach(&mut self, [address_ptr, size_ptr]: [i32; 2]) -> MpiResult {
        let address_out = self.memory.int(address_ptr)?;
        let size_out = self.memory.int(size_ptr)?;

        let mut substitute = BufferPtr::UNUSED;
        (self.library.Buffer_detach)(&mut substitute, &mut 0).check()?;
        let (address, size) = match self.attached_buffer.take() {
            Some(buffer) => (buffer.guest_address, buffer.guest_size),
            None => (0, 0),
        };
        address_out.write(address);
        size_out.write(size);
        Ok(())
    }
}
