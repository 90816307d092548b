# shellcheck shell=bash

need_pytorch() {
    ! on_simulator || skip "PyTorch needs a real GPU"
    python3 -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("torch"))' || skip "no PyTorch"
}

test_it_keeps_its_context_under_the_launcher() {
    need_pytorch
    local program='
import ctypes, torch
torch.manual_seed(1)
a = torch.randn(512, 512, device="cuda")
total, stack = (a @ a).sum().item(), ctypes.c_size_t()
print(total, ctypes.CDLL("libcuda.so.1").cuCtxGetLimit(ctypes.byref(stack), 0), stack.value)'
    python3 -c "$program" >stock &
    hwslim -o stack_size=0 python3 -c "$program" >slim
    wait $!
    has stock ' 0 1024'
    cmp stock slim
}

test_it_reads_a_frame_view() {
    need_pytorch
    python3 - "$CHECK/../lib/libhwslim.so" <<'END'
import sys, types, torch
from ctypes import *

class Plane(Structure):
    _fields_ = [("data", c_void_p), ("pitch", c_size_t), ("width", c_int), ("height", c_int),
                ("channels", c_int), ("element", c_int)]

class Frame(Structure):  # how every release's AVFrame begins
    _fields_ = [("data", c_void_p * 8), ("linesize", c_int * 8), ("extended_data", c_void_p),
                ("width", c_int), ("height", c_int), ("samples", c_int), ("format", c_int)]

lib, device, frames, planes = CDLL(sys.argv[1]), c_void_p(), c_void_p(), (Plane * 4)()
lib.av_frame_alloc.restype = POINTER(Frame)
host, gpu, nv12 = lib.av_frame_alloc(), lib.av_frame_alloc(), lib.av_get_pix_fmt(b"nv12")
torch.manual_seed(1)
torch.zeros(1, device="cuda")
pixels = [torch.randint(256, shape, dtype=torch.uint8) for shape in ((186, 334, 1), (93, 167, 2))]
host[0].width, host[0].height, host[0].format = 334, 186, nv12
for i, plane in enumerate(pixels):
    host[0].data[i], host[0].linesize[i] = plane.data_ptr(), 334

assert lib.hwslim_device_create(byref(device), b"0,context=primary", None) == 0
assert lib.hwslim_pool_create(byref(frames), device, nv12, 334, 186, c_int64(1 << 24), 0) > 0
assert lib.av_hwframe_get_buffer(frames, gpu, 0) == 0
assert lib.av_hwframe_transfer_data(gpu, host, 0) == 0
torch.cuda.synchronize()
assert lib.hwslim_interop_view(gpu, planes) == 2
for plane, expected in zip(planes, pixels):
    view = torch.as_tensor(types.SimpleNamespace(__cuda_array_interface__={
        "version": 2, "typestr": "|u1", "data": (plane.data, False),
        "shape": (plane.height, plane.width, plane.channels),
        "strides": (plane.pitch, plane.channels, 1)}), device="cuda")
    assert plane.pitch > 334 and view.data_ptr() == plane.data and view.cpu().equal(expected)
END
}
