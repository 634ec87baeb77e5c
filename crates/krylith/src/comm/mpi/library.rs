//! An MPI library's functions, behind one set of signatures for every interface.

use super::abi::{Abi, Constants, Handle, Status};
use super::object::Object;
use crate::base::error::{Error, ErrorKind, Result};
use std::ffi::{c_char, c_int, c_void};

/// `MPI_User_function`. Its last argument is the address of a datatype's handle.
pub(super) type UserFunction = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_int, *mut c_void);

/// A function whose type is known only where it is called.
type Untyped = unsafe extern "C" fn();

pub(super) struct Library {
    /// What messages call it.
    pub name: String,
    pub abi: Abi,
    pub constants: Constants,
    pub object: Object,
    functions: Functions,
    from_fortran: Option<unsafe extern "C" fn(c_int) -> Handle>,
    error_string: unsafe extern "C" fn(c_int, *mut c_char, *mut c_int) -> c_int,
}

/// An argument, and what stands for it where handles are `int`s.
trait Argument {
    type Narrow;
    fn narrow(self) -> Self::Narrow;
}

impl Argument for Handle {
    type Narrow = c_int;
    fn narrow(self) -> c_int {
        self.to_int()
    }
}

/// Arguments that are the same in every interface.
trait Plain {}
impl Plain for c_int {}
impl Plain for UserFunction {}
impl<T> Plain for *const T {}
impl<T> Plain for *mut T {}

impl<T: Plain> Argument for T {
    type Narrow = T;
    fn narrow(self) -> T {
        self
    }
}

/// Gives [`Library`] a method for each function, with MPI's own contract, that turns its status into an error.
macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        #[allow(non_snake_case)]
        struct Functions {
            $($name: Untyped),*
        }

        impl Functions {
            fn find(object: &Object) -> Result<Self, String> {
                // SAFETY: each gets its true type before it is called.
                unsafe { Ok(Functions { $($name: object.function(stringify!($name))?),* }) }
            }
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl Library {$(
            pub unsafe fn $name(&self, $($argument: $type),*) -> Result<()> {
                type Wide = unsafe extern "C" fn($($type),*) -> c_int;
                type Narrow = unsafe extern "C" fn($(<$type as Argument>::Narrow),*) -> c_int;
                let function = self.functions.$name;
                // SAFETY: these are the function's types in the interfaces, and the caller keeps its contract.
                let code = unsafe {
                    match self.abi {
                        Abi::Mpich => std::mem::transmute::<Untyped, Narrow>(function)($($argument.narrow()),*),
                        Abi::OpenMpi | Abi::Standard => std::mem::transmute::<Untyped, Wide>(function)($($argument),*),
                    }
                };
                if code == 0 { Ok(()) } else { Err(self.describe(stringify!($name), code)) }
            }
        )*}
    };
}

type In = *const c_void;
type Out = *mut c_void;

functions! {
    MPI_Init_thread(argc: *mut c_int, argv: Out, required: c_int, provided: *mut c_int);
    MPI_Initialized(flag: *mut c_int);
    MPI_Finalize();
    MPI_Finalized(flag: *mut c_int);
    MPI_Query_thread(provided: *mut c_int);
    MPI_Is_thread_main(flag: *mut c_int);
    MPI_Abort(comm: Handle, status: c_int);

    MPI_Comm_dup(comm: Handle, new: *mut Handle);
    MPI_Comm_split(comm: Handle, colour: c_int, key: c_int, new: *mut Handle);
    MPI_Comm_split_type(comm: Handle, kind: c_int, key: c_int, info: Handle, new: *mut Handle);
    MPI_Comm_free(comm: *mut Handle);
    MPI_Comm_rank(comm: Handle, rank: *mut c_int);
    MPI_Comm_size(comm: Handle, size: *mut c_int);
    MPI_Comm_test_inter(comm: Handle, flag: *mut c_int);
    MPI_Comm_get_errhandler(comm: Handle, handler: *mut Handle);
    MPI_Comm_set_errhandler(comm: Handle, handler: Handle);
    MPI_Errhandler_free(handler: *mut Handle);

    MPI_Type_contiguous(count: c_int, old: Handle, new: *mut Handle);
    MPI_Type_indexed(count: c_int, lengths: *const c_int, places: *const c_int, old: Handle, new: *mut Handle);
    MPI_Type_commit(datatype: *mut Handle);
    MPI_Type_free(datatype: *mut Handle);
    MPI_Op_create(function: UserFunction, commutes: c_int, op: *mut Handle);

    MPI_Isend(data: In, count: c_int, datatype: Handle, to: c_int, tag: c_int, comm: Handle, request: *mut Handle);
    MPI_Issend(data: In, count: c_int, datatype: Handle, to: c_int, tag: c_int, comm: Handle, request: *mut Handle);
    MPI_Irecv(data: Out, count: c_int, datatype: Handle, from: c_int, tag: c_int, comm: Handle, request: *mut Handle);
    MPI_Recv(data: Out, count: c_int, datatype: Handle, from: c_int, tag: c_int, comm: Handle, status: *mut Status);
    MPI_Iprobe(from: c_int, tag: c_int, comm: Handle, flag: *mut c_int, status: *mut Status);
    MPI_Test(request: *mut Handle, flag: *mut c_int, status: *mut Status);
    MPI_Get_count(status: *const Status, datatype: Handle, count: *mut c_int);

    MPI_Ibarrier(comm: Handle, request: *mut Handle);
    MPI_Ibcast(data: Out, count: c_int, datatype: Handle, root: c_int, comm: Handle, request: *mut Handle);
    MPI_Iallgather(from: In, sent: c_int, sent_type: Handle, into: Out, count: c_int, datatype: Handle, comm: Handle,
        request: *mut Handle);
    MPI_Ireduce(from: In, into: Out, count: c_int, datatype: Handle, op: Handle, root: c_int, comm: Handle,
        request: *mut Handle);
    MPI_Iallreduce(from: In, into: Out, count: c_int, datatype: Handle, op: Handle, comm: Handle, request: *mut Handle);
    MPI_Iexscan(from: In, into: Out, count: c_int, datatype: Handle, op: Handle, comm: Handle, request: *mut Handle);
}

impl Library {
    /// The error says why the object is no MPI that can be used.
    pub fn bind(object: Object, name: String) -> Result<Self, String> {
        let functions = Functions::find(&object)?;
        let abi = Abi::of(&object).ok_or("its interface is not Open MPI's, MPICH's or that of MPI 5")?;
        let constants = abi.constants(&object)?;
        // SAFETY: the fields have the standard's signatures.
        unsafe {
            let from_fortran = abi.fortran_converter().map(|name| object.function(name)).transpose()?;
            let error_string = object.function("MPI_Error_string")?;
            Ok(Library { name, abi, constants, object, functions, from_fortran, error_string })
        }
    }

    pub fn is_initialised(&self) -> bool {
        let mut flag = 0;
        // SAFETY: this query may be made at any time.
        unsafe { self.MPI_Initialized(&mut flag) }.is_ok() && flag != 0
    }

    /// # Safety
    /// MPI runs.
    pub unsafe fn communicator_from_fortran(&self, handle: c_int) -> Handle {
        // SAFETY: the caller's promise.
        self.from_fortran.map_or(Handle::from_int(handle), |convert| unsafe { convert(handle) })
    }

    #[cold]
    fn describe(&self, function: &str, code: c_int) -> Error {
        let mut text = [0u8; 1024];
        let mut len = 0;
        // SAFETY: the buffer is longer than any MPI_MAX_ERROR_STRING.
        unsafe { (self.error_string)(code, text.as_mut_ptr().cast(), &mut len) };
        let text = String::from_utf8_lossy(&text[..len as usize]);
        Error::new(ErrorKind::Communication, format!("{function} failed: {text}"))
    }
}
