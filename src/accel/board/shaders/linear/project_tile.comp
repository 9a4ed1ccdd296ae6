#version 450
#include "common/workgroup.glsl"
#include "linear/projection.glsl"
#include "linear/half_operands.glsl"
#include "product/tile.glsl"
