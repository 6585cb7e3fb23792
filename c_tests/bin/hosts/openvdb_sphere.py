"""Has vdb_ax deform a sphere, and prints some voxels of each grid on a line."""

import subprocess

import pyopenvdb

PROGRAM = """
    vec3f position = getvoxelpws();
    float ripple = 0.0f;
    for (int octave = 1; octave <= 4; ++octave) ripple += sin(position.x * octave) * cos(position.y * octave) / octave;
    mat3f turn = {0.0f, 1.0f, 0.0f, -1.0f, 0.0f, 0.0f, 0.0f, 0.0f, 1.0f};
    vec3f swirl = cross(normalize(position), transform(position, turn));
    f@surface += position.z > 0.0f ? 0.2f * ripple : clamp(length(swirl) * 0.01f, 0.0f, 0.1f);
    f@density = fit(abs(f@density), 0.0f, 1.0f, 1.0f, 0.0f) + simplexnoise(position);
"""

grids = [pyopenvdb.createLevelSetSphere(10, voxelSize=0.25) for _ in range(2)]
grids[0].name, grids[1].name = "surface", "density"
pyopenvdb.write("in.vdb", grids=grids)
subprocess.run(
    ["vdb_ax", "execute", "-i", "in.vdb", "-s", PROGRAM, "-o", "out.vdb"], stdout=subprocess.DEVNULL, check=True
)
for grid in pyopenvdb.readAll("out.vdb")[0]:
    print(grid.name, *[voxel["value"] for voxel in grid.citerOnValues()][::500])
