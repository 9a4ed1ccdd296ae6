#version 450
#define INTEGERS
#include "common/workgroup.glsl"
#include "linear/projection.glsl"
#include "linear/integer_operands.glsl"
#include "product/tile.glsl"
