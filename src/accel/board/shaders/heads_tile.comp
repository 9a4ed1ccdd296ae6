#version 450
#include "workgroup.glsl"
#include "heads.glsl"
#include "tile.glsl"
