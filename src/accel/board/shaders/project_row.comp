#version 450
#include "workgroup.glsl"
#include "projection.glsl"
#include "row.glsl"
