#include <stdio.h>
int main(){unsigned long a=1,b=2,c=3,d=4,e=5,f=6;for(long i=0;i<1000000000;i++){asm volatile("add $1,%0;add $1,%1;add $1,%2;add $1,%3;add $1,%4;":"+r"(a),"+r"(b),"+r"(c),"+r"(d),"+r"(e));}}
