// A step of the build: writes C that holds the given text files, so that dnnc needs no source tree.
#include <stdio.h>
#include <string.h>

static int embed(FILE *out, const char *path) {
    FILE *in = fopen(path, "rb");
    if (!in)
        return 1;
    const char *slash = strrchr(path, '/');
    fprintf(out, "    if (!strcmp(name, \"%s\"))\n        return \"", slash ? slash + 1 : path);
    for (int c; (c = fgetc(in)) != EOF;)
        fprintf(out, c == '\n' ? "\\%03o\"\n\"" : "\\%03o", (unsigned)c);
    fprintf(out, "\";\n");
    return fclose(in);
}

int main(int count, char **arguments) {
    FILE *out = count > 1 ? fopen(arguments[1], "w") : NULL;
    if (!out)
        return 1;
    fprintf(out, "#include <string.h>\nconst char *embedded_file(const char *name);\n"
                 "const char *embedded_file(const char *name) {\n");
    int failed = 0;
    for (int i = 2; i < count; i++)
        failed |= embed(out, arguments[i]);
    fprintf(out, "    return NULL;\n}\n");
    return fclose(out) || failed;
}
