// lutd::kernels: lookup tables in on-chip memory, for your own CUDA kernels. See docs/kernels.md.
//
// Nothing that lutd/detail/ declares is public.
#pragma once

#include "lutd/device_grid.cuh"
#include "lutd/device_grid_ref.cuh"
#include "lutd/device_keys.h"
#include "lutd/device_keys_ref.cuh"
#include "lutd/device_table.h"
#include "lutd/device_table_ref.cuh"
#include "lutd/find.cuh"
#include "lutd/gather.cuh"
#include "lutd/gather_options.h"
#include "lutd/interp.cuh"
#include "lutd/launch.cuh"
#include "lutd/pool.cuh"
#include "lutd/pool_task.cuh"
#include "lutd/quantized.h"
#include "lutd/stream_options.h"
#include "lutd/table_options.h"
