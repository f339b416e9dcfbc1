//! What the tests need done on Windows' side.
//!
//! - `dxc` and `fxc` compile each file in the working folder with wgpu's options, and print the errors.
//! - `hold FILE` keeps a file open as Excel does, until standard input closes.
//! - `run PROGRAM ARGUMENTS` exits with the code that Windows gives for a program. Wine's own exit status
//!   is now and then 0 for a program that failed.

use std::ffi::c_void;
use std::fs::OpenOptions;
use std::os::windows::fs::OpenOptionsExt;
use std::process::{Command, ExitCode};

use windows::Win32::Graphics::Direct3D::Dxc::{
    CLSID_DxcCompiler, DXC_CP_UTF8, DxcBuffer, DxcCreateInstance, IDxcCompiler3, IDxcResult,
};
use windows::Win32::Graphics::Direct3D::Fxc::{D3DCOMPILE_ENABLE_STRICTNESS, D3DCompile};
use windows::core::{HSTRING, PCWSTR, s};

const FILE_SHARE_READ: u32 = 1;

fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["dxc"] => compile_all(dxc),
        ["fxc"] => compile_all(fxc),
        ["hold", path] => {
            let _held =
                OpenOptions::new().read(true).write(true).share_mode(FILE_SHARE_READ).open(path).unwrap();
            println!("held");
            std::io::stdin().lines().count();
            ExitCode::SUCCESS
        }
        ["run", program, ref arguments @ ..] => {
            let code = Command::new(program).args(arguments).status().unwrap().code().unwrap();
            ExitCode::from(u8::try_from(code).unwrap_or(u8::MAX))
        }
        _ => panic!("usage: windows-helper dxc | fxc | hold FILE | run PROGRAM ARGUMENTS"),
    }
}

fn compile_all(compile: fn(&[u8]) -> Result<(), String>) -> ExitCode {
    let mut code = ExitCode::SUCCESS;
    for path in std::fs::read_dir(".").unwrap().map(|entry| entry.unwrap().path()) {
        if let Err(messages) = compile(&std::fs::read(&path).unwrap()) {
            println!(
                "{}: {}",
                path.display(),
                messages.lines().find(|line| line.contains("error")).unwrap_or(&messages)
            );
            code = ExitCode::FAILURE;
        }
    }
    code
}

/// wgpu takes any message from DXC for a failure.
fn dxc(source: &[u8]) -> Result<(), String> {
    let flags = Vec::from_iter(
        "-E main -T cs_6_2 -HV 2018 -no-warnings -Ges -enable-16bit-types".split(' ').map(HSTRING::from),
    );
    let flags = Vec::from_iter(flags.iter().map(|flag| PCWSTR(flag.as_ptr())));
    let buffer = DxcBuffer { Ptr: source.as_ptr().cast(), Size: source.len(), Encoding: DXC_CP_UTF8.0 };
    // SAFETY: the source and the flags outlive the call, and the blob outlives the copy of its text.
    let messages = unsafe {
        let compiler: IDxcCompiler3 = DxcCreateInstance(&CLSID_DxcCompiler).unwrap();
        let blob =
            compiler.Compile::<_, IDxcResult>(&buffer, Some(&flags), None).unwrap().GetErrorBuffer().unwrap();
        text(blob.GetBufferPointer(), blob.GetBufferSize())
    };
    if messages.is_empty() { Ok(()) } else { Err(messages) }
}

fn fxc(source: &[u8]) -> Result<(), String> {
    let (start, mut code, mut messages) = (source.as_ptr().cast(), None, None);
    // SAFETY: the source outlives the call, and the blob outlives the copy of its text.
    unsafe {
        D3DCompile(
            start,
            source.len(),
            None,
            None,
            None,
            s!("main"),
            s!("cs_5_1"),
            D3DCOMPILE_ENABLE_STRICTNESS,
            0,
            &mut code,
            Some(&mut messages),
        )
        .map_err(|error| {
            messages.map_or(error.to_string(), |blob| text(blob.GetBufferPointer(), blob.GetBufferSize()))
        })
    }
}

/// # Safety
/// `start` must point to `length` bytes, unless that is zero.
unsafe fn text(start: *mut c_void, length: usize) -> String {
    let bytes =
        if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start.cast::<u8>(), length) } };
    String::from_utf8_lossy(bytes).trim_end_matches('\0').into()
}
