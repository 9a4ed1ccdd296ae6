#pragma once

#include "accel/cpu/kernels/cached_attention.h"
#include "accel/cpu/kernels/depthwise.h"
#include "accel/cpu/kernels/encoder_attention.h"
#include "accel/cpu/kernels/filter.h"
#include "accel/cpu/kernels/grid_inputs.h"
#include "accel/cpu/kernels/grid_multiply.h"
#include "accel/cpu/kernels/int4_search.h"
#include "accel/cpu/kernels/multiply.h"
#include "accel/cpu/kernels/packed_attention.h"
#include "accel/cpu/kernels/recurrence.h"
#include "accel/cpu/kernels/refined_multiply.h"
#include "accel/cpu/kernels/rows.h"

constexpr Kernels kKernels{
    .normalize = normalize,
    .dot = dot,
    .add = add,
    .subtract = subtract,
    .scale = scale_row,
    .add_scaled = add_scaled_row,
    .multiply_each = multiply_each,
    .gate_by_sigmoid = gate_by_sigmoid,
    .soft_cap = soft_cap,
    .gelu = gelu_row,
    .maximum = maximum,
    .run_maxima = run_maxima,
    .exp_sum = exp_sum,
    .sum_at_least = sum_at_least,
    .widen_halves = widen_halves,
    .widen_bfloats = widen_bfloats,
    .narrow_to_halves = narrow_to_halves,
    .quantize_input = quantize_input,
    .quantize_weights = quantize_weights,
    .multiply = multiply,
    .quantize_remainder = quantize_remainder,
    .multiply_refined = multiply_refined,
    .weight_offset = kWeightOffset,
    .keeps_sums_exact = keeps_sums_exact,
    .choose_table = choose_table,
    .groups_per_run = kGroupsPerRun,
    .quantize_groups = quantize_groups,
    .multiply_on_grid = multiply_on_grid,
    .store_token = store_token,
    .attend = attend,
    .merge_partials = merge_partials,
    .convolve = convolve,
    .convolve_depthwise = convolve_depthwise,
    .apply_delta_rule = apply_delta_rule,
    .apply_filter = apply_filter,
    .pack_encoder_head = pack_encoder_head,
    .attend_encoder = attend_encoder<>,
    .attend_packed = attend_packed,
};
