/* The kernel behind hwslim_interop_copy_from_array()'s conversions. */
#ifdef __NVCC__
#define HWS_ON_GPU __device__
#define KERNEL __global__
#define POSITION(axis) (blockIdx.axis * blockDim.axis + threadIdx.axis)
#else
#define HWS_ON_GPU __attribute__((device))
#define KERNEL __attribute__((global))
#define POSITION(axis)                                                                             \
    (__nvvm_read_ptx_sreg_ctaid_##axis() * __nvvm_read_ptx_sreg_ntid_##axis() +                    \
     __nvvm_read_ptx_sreg_tid_##axis())
#endif

#include "libavutil-hwcontext/convert_pixel.h"

extern "C" KERNEL void hwslim_convert(const HwsConversion job)
{
    int x = POSITION(x), y = POSITION(y);

    if (x < job.width && y < job.height)
        hws_convert_pixel(&job, x, y);
}
