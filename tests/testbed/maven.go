package testbed

import (
	"os"
	"path/filepath"
)

// mavenLibraries fetches the dependencies of a project, once, and returns their class path.
func mavenLibraries(name, pom string) (string, error) {
	home, err := cached(name, func(dir string) error {
		if err := os.WriteFile(filepath.Join(dir, "pom.xml"), []byte(pom), 0o600); err != nil {
			return err
		}
		return runTool(dir, "mvn", "--batch-mode", "--quiet", "-DincludeScope=runtime", "-DoutputDirectory=libs",
			"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies")
	})
	return filepath.Join(home, "libs", "*"), err
}
