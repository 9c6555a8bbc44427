// Programmatic dependent launch: a kernel may begin before the one ahead of it has ended.
#pragma once

#include <cuda_runtime.h>

template <class... Parameters, class... Arguments>
void launch_early(void (*kernel)(Parameters...), unsigned blocks, cudaStream_t stream,
                  Arguments... arguments) {
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{blocks, 256, 0, stream, &early, 1};
  cudaLaunchKernelEx(&config, kernel, arguments...);
}
