// Hides instruction sets from the calling process, so that a runtime with no switch for that picks
// the kernels that it would pick on an older processor. Linux can make CPUID fault, in a thread and
// in those that it starts. The handler then answers in its place, with some bits cleared.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum { EAX, EBX, ECX, EDX, FEATURE_LEAF = 7 };

// For each of the leaf's first two subleaves. VNNI goes with its successors: BF16, FP16, AMX,
// AVX10.
static const unsigned vnni_bits[2][4] = {
    {[ECX] = 1U << 11, [EDX] = 0xfU << 22},
    {[EAX] = 1U << 4 | 1U << 5 | 1U << 21, [EDX] = 1U << 4 | 1U << 5 | 1U << 10 | 1U << 19},
};
static const unsigned avx512_bits[2][4] = {{[EBX] = 0xdc230000U, [ECX] = 0x5042U, [EDX] = 0x10cU}};

static bool hides_avx512;

static bool allow_cpuid(bool allows) {
    return syscall(SYS_arch_prctl, ARCH_SET_CPUID, (long)allows) == 0;
}

static void answer_cpuid(int number, siginfo_t *info, void *context) {
    static const int registers[] = {REG_RAX, REG_RBX, REG_RCX, REG_RDX};
    greg_t *saved = ((ucontext_t *)context)->uc_mcontext.gregs;
    const unsigned char *code = (const unsigned char *)saved[REG_RIP]; // NOLINT(performance-*)
    if (info->si_code != SI_KERNEL || code[0] != 0x0f || code[1] != 0xa2) {
        signal(number, SIG_DFL); // a real fault, which happens again and ends the process
        return;
    }
    unsigned leaf = (unsigned)saved[REG_RAX];
    unsigned subleaf = (unsigned)saved[REG_RCX];
    unsigned answer[4];
    allow_cpuid(true);
    __cpuid_count(leaf, subleaf, answer[EAX], answer[EBX], answer[ECX], answer[EDX]);
    allow_cpuid(false);
    for (int i = 0; i < 4; i++) {
        if (leaf == FEATURE_LEAF && subleaf < 2)
            answer[i] &= ~(vnni_bits[subleaf][i] | (hides_avx512 ? avx512_bits[subleaf][i] : 0));
        saved[registers[i]] = answer[i];
    }
    saved[REG_RIP] += 2;
}

// Returns false if this machine cannot make CPUID fault.
bool hide_vnni(bool and_avx512) {
    hides_avx512 = and_avx512;
    struct sigaction action = {.sa_sigaction = answer_cpuid, .sa_flags = SA_SIGINFO};
    return sigaction(SIGSEGV, &action, NULL) == 0 && allow_cpuid(false);
}
