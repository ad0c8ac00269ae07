"""The micro-kernel's code for each kind of processor, whichever this one is."""

import pytest
from llvmlite import binding, ir

from nearfit.neighbours.methods.quantized.int8_dot import best_instructions, emit_dot_add

LINUX, MAC, X86 = "aarch64-unknown-linux-gnu", "arm64-apple-darwin", "x86_64-unknown-linux-gnu"


@pytest.mark.parametrize(
    ("triple", "cpu", "features", "lanes", "for_l2", "for_l1"),
    [
        (MAC, "apple-m1", set(), 4, "sdot", "udot"),
        (LINUX, "neoverse-n1", {"neon"}, 4, "sdot", "udot"),
        (LINUX, "generic", {"dotprod"}, 4, "sdot", "udot"),
        (LINUX, "cortex-a72", {"neon"}, 8, "mla", "mla"),
        (X86, "haswell", {"avx2"}, 8, "vpmaddubsw", "vpmaddubsw"),
        (X86, "alderlake", {"avx2", "avxvnni"}, 8, "vpdpbusd", "vpdpbusd"),
        (X86, "cascadelake", {"avx2", "avx512vnni"}, 16, "vpdpbusd", "vpdpbusd"),
    ],
)
def test_each_target_gets_its_instruction(triple, cpu, features, lanes, for_l2, for_l1):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        target = binding.Target.from_triple(triple)
    except RuntimeError:
        pytest.skip(f"this llvmlite cannot compile for {triple}")
    machine = target.create_target_machine(cpu, ",".join(f"+{name}" for name in features))
    instructions, words = (
        best_instructions(triple, cpu, features),
        ir.VectorType(ir.IntType(32), lanes),
    )
    for is_offset, expected in [(True, for_l2), (False, for_l1)]:
        function = ir.Function(ir.Module(), ir.FunctionType(words, [words] * 3), "add")
        builder = ir.IRBuilder(function.append_basic_block())
        builder.ret(emit_dot_add(builder, instructions, *function.args, is_offset))
        assert expected in machine.emit_assembly(binding.parse_assembly(str(function.module)))
