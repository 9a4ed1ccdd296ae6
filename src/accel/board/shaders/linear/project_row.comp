#version 450
#define INVOCATIONS 128
#include "common/workgroup.glsl"
#include "linear/projection.glsl"
#include "linear/half_operands.glsl"
#include "product/row.glsl"
